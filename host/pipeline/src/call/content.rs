//! The pipeline's entry points for prompts, resources and completions.

use serde::Deserialize;
use zmcp_plugin_api::wire::CompletionRequest;
use zmcp_protocol::{CallError, ErrorKind, Output, outgoing::ResultKind};

use super::{Call, Client, Reply, Round};
use crate::{Operation, Response, Values};

/// The prompt or resource that a `completion/complete` request refers to.
#[derive(Deserialize)]
#[serde(tag = "type")]
pub enum Reference {
    #[serde(rename = "ref/prompt")]
    Prompt { name: String },
    #[serde(rename = "ref/resource")]
    Resource { uri: String },
}

impl Call {
    /// Gets a prompt. Arguments that the prompt does not declare are dropped.
    pub async fn get_prompt(
        &self,
        name: &str,
        mut arguments: Values,
        client: &impl Client,
    ) -> Result<Reply, CallError> {
        self.check_caller()?;
        let prompt = self.catalog.prompt(name)?;
        self.caller.require_scopes(&prompt.profile().scopes)?;
        let declared = &prompt.spec.arguments;
        arguments.retain(|given, _| declared.iter().any(|argument| argument.name == *given));
        if let Some(missing) = declared
            .iter()
            .find(|each| each.required && !arguments.contains_key(&each.name))
        {
            let message = format!(
                "The prompt `{name}` requires the argument `{}`",
                missing.name
            );
            return Err(CallError::invalid_params(message));
        }
        let operation = Operation::GetPrompt {
            name,
            arguments: &arguments,
        };
        let round = |round| async move {
            let mut response = self.dispatch(&*prompt.backend, operation, round).await?;
            if let Response::Done(Output::Prompt { description, .. }) = &mut response {
                description.clone_from(&prompt.spec.description);
            }
            Ok(response)
        };
        Ok(self
            .run_rounds(client, ResultKind::Complete, round)
            .await?
            .0)
    }

    pub async fn read_resource(&self, uri: &str, client: &impl Client) -> Result<Reply, CallError> {
        self.check_caller()?;
        for provider in self.catalog.providers_of(uri, &self.caller) {
            let provider = provider?;
            self.caller
                .require_scopes(&provider.backend.profile().scopes)?;
            let operation = Operation::ReadResource {
                uri,
                matched: provider.matched,
                variables: &provider.variables,
                mime_type: provider.mime_type,
            };
            match self
                .run_rounds(client, ResultKind::CacheableByCaller, |round| {
                    self.dispatch(provider.backend, operation, round)
                })
                .await
            {
                Err(CallError {
                    kind: ErrorKind::ResourceNotFound(_),
                    ..
                }) => {}
                ended => return Ok(ended?.0),
            }
        }
        Err(CallError::resource_not_found(uri))
    }

    pub async fn complete(
        &self,
        reference: &Reference,
        request: &CompletionRequest,
        client: &impl Client,
    ) -> Result<Reply, CallError> {
        self.check_caller()?;
        let (backend, operation) = match reference {
            Reference::Prompt { name } => (
                &self.catalog.prompt(name)?.backend,
                Operation::CompletePrompt { name, request },
            ),
            Reference::Resource { uri } => {
                let template = self
                    .catalog
                    .templates
                    .get(uri)
                    .map(|template| &template.backend);
                // A resource that is not a template has no arguments.
                if template.is_none() && self.catalog.resources.contains_key(uri) {
                    return self.reply(&Output::suggestions(&[]), ResultKind::Complete);
                }
                let backend = template.or_else(|| self.catalog.owners_of_scheme(uri).next());
                let unknown =
                    || CallError::invalid_params(format!("Unknown resource template: {uri}"));
                (
                    backend.ok_or_else(unknown)?,
                    Operation::CompleteResource {
                        template: uri,
                        request,
                    },
                )
            }
        };
        self.caller.require_scopes(&backend.profile().scopes)?;
        let round = Round {
            capabilities: client.capabilities(),
            input: None,
            observer: None,
            execution: Default::default(),
            tasks: client,
        };
        match self.dispatch(&**backend, operation, round).await? {
            Response::Done(output) => Ok(self.deliver(output, ResultKind::Complete, client)?.0),
            Response::NeedsInput { .. } => {
                Err(ErrorKind::InvalidResult.failed("A completion cannot ask for input."))
            }
        }
    }
}
