//! Implements the ABI's `describe` and `call` for the items listed in `plugin!`.

use std::{
    borrow::Cow,
    fmt::Display,
    sync::{Arc, PoisonError, RwLock},
};

use serde::Serialize;
use zmcp_plugin_abi::Host;

use crate::{
    Context, Needs, Prompt, Resource, Settings, Tool,
    entry::Entry,
    logging,
    output::Outcome,
    panics,
    wire::{Description, Hooks, Method, Reply, Request, Spec},
};

type Hook<T> = Box<dyn Fn(&Context) -> Result<T, String> + Send + Sync>;

/// The tools, prompts and resources that a plugin provides, with its needs and settings.
#[derive(Default)]
pub struct Registry {
    pub name: Option<&'static str>,
    pub version: Option<&'static str>,
    pub tools: Vec<Tool>,
    pub isolated: Vec<Tool>,
    pub prompts: Vec<Prompt>,
    pub resources: Vec<Resource>,
    pub needs: Needs,
    pub settings: Option<Settings>,
    pub tools_from: Option<Hook<Vec<Tool>>>,
    pub on_stop: Option<Hook<()>>,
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

    /// With a context, the lists also have the tools of `tools_from`.
    pub fn describe(&self, context: Option<&Context>) -> String {
        let described = panics::catch(|| {
            let mut registry = Registry::default();
            (self.register)(&mut registry);
            if let Some((make, context)) = registry.tools_from.as_ref().zip(context) {
                registry.tools.extend(make(context)?);
            }
            let spec = registry.spec();
            *self
                .registry
                .write()
                .unwrap_or_else(PoisonError::into_inner) = Some(registry.into());
            Ok(Description::Spec(Box::new(spec)))
        });
        let described = described.map_err(|message| format!("panicked: {message}"));
        to_json(&described.flatten().unwrap_or_else(Description::Failed))
    }

    pub fn call(&self, request: &str, host: Host) -> String {
        logging::follow_level_of(&host);
        let request = match parse(request) {
            Ok(request) => request,
            Err(reply) => return to_json(&reply),
        };
        if let Method::Describe = request.method {
            return self.describe(Some(&context_of(request, host)));
        }
        let registry = self
            .registry
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        // The ABI guarantees that `describe` is called first. If it was not, the registry is empty
        // and the call fails.
        to_json(&registry.unwrap_or_default().answer(request, host))
    }
}

impl Registry {
    pub fn call(&self, request: &str, host: Host) -> Reply {
        parse(request).map_or_else(|reply| reply, |request| self.answer(request, host))
    }

    fn answer(&self, request: Request, host: Host) -> Reply {
        panics::catch(|| self.dispatch(request, host).unwrap_or_else(Reply::Failed))
            .unwrap_or_else(Reply::Panicked)
    }

    fn dispatch(&self, request: Request, host: Host) -> Outcome {
        if let Method::Stop = request.method {
            let stopped = self
                .on_stop
                .as_ref()
                .map(|stop| stop(&context_of(request, host)));
            return stopped.transpose().map(|_| Reply::Text(String::new()));
        }
        let entry = self.find(request.method, &request.name);
        let entry = entry.ok_or_else(|| format!("The plugin has no `{}`.", request.name))?;
        if let Method::CompletePrompt | Method::CompleteResource = request.method {
            return Ok(entry.complete(request.arguments));
        }
        let (arguments, context) = (request.arguments, context_of(request, host));
        // The function may have converted `InputRequired` to any error type, so the error itself
        // cannot be inspected. If a call fails with unanswered questions, treat it as needing
        // input.
        (entry.function)(arguments, &context)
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
            name: self.name.map(str::to_owned),
            version: self.version.map(str::to_owned),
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
            hooks: Hooks {
                describe: self.tools_from.is_some(),
                stop: self.on_stop.is_some(),
            },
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
            Method::Describe | Method::Stop => None,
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

/// What the function of a hook may return.
#[diagnostic::on_unimplemented(
    message = "this function must return `{T}`, or a `Result` of it whose error is `Display`"
)]
pub trait HookResult<T> {
    fn into_result(self) -> Result<T, String>;
}

impl HookResult<()> for () {
    fn into_result(self) -> Result<(), String> {
        Ok(())
    }
}

impl HookResult<Vec<Tool>> for Vec<Tool> {
    fn into_result(self) -> Result<Self, String> {
        Ok(self)
    }
}

impl<T, E: Display> HookResult<T> for Result<T, E> {
    fn into_result(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:#}"))
    }
}

pub fn hook<T, R: HookResult<T>>(
    function: impl Fn(&Context) -> R + Send + Sync + 'static,
) -> Option<Hook<T>> {
    Some(Box::new(move |context| function(context).into_result()))
}

fn parse(request: &str) -> Result<Request<'_>, Reply> {
    serde_json::from_str(request)
        .map_err(|error| Reply::Failed(format!("The plugin cannot read the request: {error}")))
}

fn context_of(request: Request, host: Host) -> Context {
    Context::new(
        host,
        request.capabilities.into_owned(),
        request.caller.map(Cow::into_owned),
        request.input.unwrap_or_default(),
    )
}

fn to_json(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("wire types are plain JSON")
}
