//! Implements the ABI's `describe` and `call` for the items listed in `plugin!`.

use std::{
    borrow::Cow,
    sync::{Arc, PoisonError, RwLock},
};

use serde::Serialize;
use zmcp_plugin_abi::Host;

use crate::{
    Context, Needs, Prompt, Resource, Settings, Tool,
    entry::Entry,
    output::Outcome,
    panics,
    wire::{Description, Method, Reply, Request, Spec},
};

/// The tools, prompts and resources that a plugin provides, with its needs and settings.
#[derive(Default)]
pub struct Registry {
    pub tools: Vec<Tool>,
    pub isolated: Vec<Tool>,
    pub prompts: Vec<Prompt>,
    pub resources: Vec<Resource>,
    pub needs: Needs,
    pub settings: Option<Settings>,
}

/// One plugin's state, in a `static` of its library.
pub struct Runtime {
    register: fn(&mut Registry),
    registry: RwLock<Option<Arc<Registry>>>,
}

impl Runtime {
    pub const fn new(register: fn(&mut Registry)) -> Self {
        Self {
            register,
            registry: RwLock::new(None),
        }
    }

    pub fn describe(&self) -> String {
        let description = panics::catch(|| {
            let mut registry = Registry::default();
            (self.register)(&mut registry);
            let spec = registry.spec();
            *self
                .registry
                .write()
                .unwrap_or_else(PoisonError::into_inner) = Some(registry.into());
            Description::Spec(Box::new(spec))
        });
        to_json(&description.unwrap_or_else(Description::Failed))
    }

    pub fn call(&self, request: &str, host: Host) -> String {
        let registry = self
            .registry
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        // The ABI guarantees that `describe` is called first. If it was not, the registry is empty
        // and the call fails.
        to_json(&registry.unwrap_or_default().call(request, host))
    }
}

impl Registry {
    pub fn call(&self, request: &str, host: Host) -> Reply {
        panics::catch(|| self.dispatch(request, host).unwrap_or_else(Reply::Failed))
            .unwrap_or_else(Reply::Panicked)
    }

    fn dispatch(&self, request: &str, host: Host) -> Outcome {
        let request: Request = serde_json::from_str(request)
            .map_err(|error| format!("The plugin cannot read the request: {error}"))?;
        let entry = self.find(request.method, &request.name);
        let entry = entry.ok_or_else(|| format!("The plugin has no `{}`.", request.name))?;
        if let Method::CompletePrompt | Method::CompleteResource = request.method {
            return Ok(entry.complete(request.arguments));
        }
        let context = Context::new(
            host,
            request.capabilities.into_owned(),
            request.caller.map(Cow::into_owned),
            request.input.unwrap_or_default(),
        );
        // The function may have converted `InputRequired` to any error type, so the error itself
        // cannot be inspected. If a call fails with unanswered questions, treat it as needing
        // input.
        (entry.function)(request.arguments, &context)
            .or_else(|message| context.round().questions().ok_or(message))
    }

    pub fn spec(&self) -> Spec {
        let resources = |is_template| {
            let specs = self.all_resources().map(|resource| resource.spec.clone());
            specs
                .filter(|spec| spec.get("uriTemplate").is_some() == is_template)
                .collect()
        };
        Spec {
            tools: self
                .tools
                .iter()
                .map(|tool| tool.entry.spec.clone())
                .collect(),
            prompts: self
                .prompts
                .iter()
                .map(|prompt| prompt.0.spec.clone())
                .collect(),
            resources: resources(false),
            resource_templates: resources(true),
            needs: self.needs.clone(),
            settings: self.settings.as_ref().map(|settings| settings.0.clone()),
        }
    }

    fn find(&self, method: Method, key: &str) -> Option<&Entry> {
        let has_key = |entry: &&Entry| entry.key == key;
        match method {
            Method::CallTool => self.tools.iter().map(|tool| &tool.entry).find(has_key),
            Method::RunIsolated => self.isolated.iter().map(|tool| &tool.entry).find(has_key),
            Method::GetPrompt | Method::CompletePrompt => {
                self.prompts.iter().map(|prompt| &prompt.0).find(has_key)
            }
            Method::ReadResource | Method::CompleteResource => self.all_resources().find(has_key),
        }
    }

    fn all_resources(&self) -> impl Iterator<Item = &Entry> {
        let views = self.tools.iter().flat_map(|tool| &tool.view);
        self.resources
            .iter()
            .map(|resource| &resource.0)
            .chain(views)
    }
}

/// Builds a tool, a prompt or a resource. The attribute macros implement this trait for the marker
/// type that they declare next to the annotated function.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `{Item}`",
    note = "put #[tool] on the function `{Self}` (or #[prompt] or #[resource], as its list says), and bring it into this module with `use`"
)]
pub trait Define<Item> {
    fn define() -> Item;
}

pub fn define<Marker: Define<Item>, Item>() -> Item {
    Marker::define()
}

fn to_json(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("wire types are plain JSON")
}
