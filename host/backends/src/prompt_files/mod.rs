//! Prompts that are files. Each file is a backend that offers one prompt.

#[cfg(feature = "markdown-prompts")]
pub(crate) mod front_matter;
mod gemini;
mod json;
mod layout;
#[cfg(feature = "markdown-prompts")]
mod markdown;
#[cfg(feature = "markdown-prompts")]
mod placeholders;
mod read;
mod scan;
// Only Markdown has some kinds of slot.
#[cfg_attr(not(feature = "markdown-prompts"), expect(dead_code))]
mod slots;
#[cfg(feature = "markdown-prompts")]
mod template;

use std::{ops::Range, path::PathBuf, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use zmcp_common::{
    limits::SMALL_MESSAGE,
    problem::{Flaw, Problem},
    text,
};
use zmcp_pipeline::{Backend, Deadline, Offer, Operation, Profile, Request, Response, Values};
use zmcp_plugin_api::wire::{Block, PromptMessage, Role};
use zmcp_protocol::{CallError, ErrorKind, Output, PromptArgument, PromptSpec};

use self::read::Dialect;
use crate::turns::in_turn;

pub(crate) use layout::{hidden_folders, is_skill};
pub use read::parse_file;
pub use scan::PromptFolders;

#[cfg(not(feature = "markdown-prompts"))]
pub(crate) const NEEDS_MARKDOWN: &str = "it needs the `markdown-prompts` feature of the zmcp crate";

pub struct PromptFile {
    profile: Profile,
    offer: Arc<Offer>,
    pub spec: PromptSpec,
    role: Role,
    body: Arc<Body>,
    warning: Option<Flaw>,
}

#[derive(PartialEq)]
enum Body {
    #[cfg(feature = "markdown-prompts")]
    Template(template::Template),
    Slots(slots::Slots),
}

impl Backend for PromptFile {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn offer(&self) -> Arc<Offer> {
        self.offer.clone()
    }

    fn call<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Response, CallError>> {
        async move {
            Ok(Response::Done(match request.operation {
                Operation::GetPrompt { arguments, .. } => {
                    let content = Block::Text {
                        text: self.text(arguments, &request).await?,
                    };
                    Output::Prompt {
                        description: None,
                        messages: vec![PromptMessage {
                            role: self.role,
                            content,
                        }],
                    }
                }
                Operation::CompletePrompt { request, .. } => {
                    let argument = self
                        .spec
                        .arguments
                        .iter()
                        .filter(|each| each.name == request.argument);
                    Output::suggestions(&request.among(argument.flat_map(|each| &each.values)))
                }
                _ => unreachable!("it offers only a prompt"),
            }))
        }
        .boxed()
    }
}

impl PromptFile {
    fn new(
        path: PathBuf,
        spec: PromptSpec,
        role: Role,
        body: Arc<Body>,
        warning: Option<Flaw>,
    ) -> Self {
        Self {
            profile: Profile {
                file: path,
                deadline: Deadline::None,
                ..Profile::default()
            },
            offer: Arc::new(Offer {
                prompts: vec![Ok(spec.clone())],
                ..Offer::default()
            }),
            spec,
            role,
            body,
            warning,
        }
    }

    pub(crate) fn named(self: &Arc<Self>, name: String) -> Arc<Self> {
        if name == self.spec.name {
            return self.clone();
        }
        let (path, spec) = (
            self.profile.file.clone(),
            PromptSpec {
                name,
                ..self.spec.clone()
            },
        );
        Arc::new(Self::new(
            path,
            spec,
            self.role,
            self.body.clone(),
            self.warning.clone(),
        ))
    }

    pub(crate) fn warning(&self) -> Option<Problem> {
        Some(self.warning.clone()?.in_file(&self.profile.file))
    }

    /// Returns a blocking function that renders the prompt. Values are inserted as plain text and
    /// are not expanded again. The function returns `None` if the result would exceed `max_size`.
    pub fn renderer(
        &self,
        values: &Values,
        max_size: usize,
    ) -> impl FnOnce() -> Result<Option<String>, Flaw> + use<> {
        let (body, values) = (self.body.clone(), values.clone());
        move || match &*body {
            Body::Slots(slots) => Ok(slots.fill(&values, max_size)),
            #[cfg(feature = "markdown-prompts")]
            Body::Template(template) => template.render(&values, max_size),
        }
    }

    async fn text(&self, values: &Values, request: &Request<'_>) -> Result<String, CallError> {
        // The size is unknown before rendering. Try a small limit first, so that most prompts need
        // not wait for memory.
        let limit = request.limits.message_size;
        for max_size in [SMALL_MESSAGE, limit.bytes()] {
            request.reserve_memory(max_size).await;
            let rendered = in_turn(self.renderer(values, max_size)).await;
            let failed = |flaw: Flaw| {
                ErrorKind::ToolError.failed(flaw.in_file(&self.profile.file).to_string())
            };
            if let Some(text) = rendered.map_err(failed)? {
                return Ok(text);
            }
        }
        Err(CallError::too_large(limit))
    }

    fn is_same_as(&self, other: &Self) -> bool {
        (&self.spec, self.role, &self.body) == (&other.spec, other.role, &other.body)
    }
}

/// What each kind of file is parsed into.
struct Draft {
    name: Option<String>,
    title: Option<String>,
    description: Option<String>,
    arguments: Vec<PromptArgument>,
    role: Role,
    body: Body,
    warning: Option<Flaw>,
}

fn no_text(line: usize) -> Flaw {
    Flaw::new(line, "the prompt has no text; write some")
}

/// Returns a warning about the placeholders at these places of a file, which zmcp does not fill.
fn unfilled(source: &str, places: impl Iterator<Item = Range<usize>>) -> Option<Flaw> {
    let mut places = places.peekable();
    let line = text::line_at(source, places.peek()?.start);
    let distinct = indexmap::IndexSet::<_>::from_iter(places.map(|place| &source[place]));
    let list = Vec::from_iter(distinct).join(", ");
    let message = format!(
        "zmcp fills in no such placeholder, runs no command and includes no file, so the model gets this as it is written: {}",
        text::excerpt(&list, 300)
    );
    Some(Flaw::warning(line, message))
}

/// Returns the body's first line of text, as the description of a prompt that has none.
fn first_line(body: &str) -> Option<String> {
    let lines = body
        .lines()
        .map(|line| line.trim().trim_start_matches('#').trim_start());
    // Skip template tags and horizontal rules.
    let mut lines = lines.filter(|line| !line.starts_with("{%") && !line.starts_with("{#"));
    let line = lines.find(|line| line.contains(char::is_alphanumeric))?;
    Some(text::excerpt(line, 200).into_owned())
}

fn check_distinct(arguments: &[PromptArgument], line: Option<usize>) -> Result<(), Flaw> {
    let mut names = std::collections::HashSet::new();
    match arguments
        .iter()
        .find(|argument| !names.insert(&argument.name))
    {
        Some(twice) => Err(Flaw::new(
            line,
            format!(
                "the argument `{}` is declared twice; remove one",
                twice.name
            ),
        )),
        None => Ok(()),
    }
}
