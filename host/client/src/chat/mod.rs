//! `zmcp chat`: talk to a local model that can use the server's tools.

mod history;
mod model;
mod native;
mod offline;
mod ollama;
mod planner;
mod toolbox;

use std::io;

use anyhow::Result;

use self::{
    history::History,
    model::Model,
    ollama::{Ollama, OllamaError},
    toolbox::Toolbox,
};
use crate::terminal::{self, InputLine, Interrupted, Session, print_line, print_to_stderr};

/// This model is small, Apache-licensed and trained for tools, and it answers without a reasoning
/// phase.
const DEFAULT_MODEL: &str = "qwen3:4b-instruct";

const HELP: &str = "/tools lists the tools, /reset forgets the conversation, and /exit or Ctrl-D leaves. Ctrl-C stops an answer.";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Provider {
    /// Ollama if it is running, and otherwise none
    Auto,
    Ollama,
    /// No model: route by fixed rules
    None,
}

pub struct Options {
    pub ask: Option<String>,
    pub model: Option<String>,
    pub provider: Provider,
    pub runs_any_tool: bool,
}

enum Strategy {
    Native(Model),
    Planner(Model),
    Offline,
}

struct Chat<'a> {
    strategy: Strategy,
    toolbox: Toolbox<'a>,
    history: History,
}

pub async fn run(session: &Session<'_>, options: Options) -> Result<()> {
    session.client.follow_lists().await;
    let strategy = Strategy::choose(&options).await?;
    strategy.announce();
    let mut chat = Chat {
        strategy,
        toolbox: Toolbox::open(session, options.runs_any_tool).await?,
        history: History::default(),
    };
    if let Some(question) = options.ask {
        return chat.turn(&question).await;
    }
    print_to_stderr(HELP);
    loop {
        session.input.set_completions(
            ["/exit", "/help", "/reset", "/tools"]
                .map(str::to_owned)
                .into(),
        );
        let line = match session.input.command("you> ").await? {
            InputLine::Text(line) => line,
            InputLine::Interrupted => continue,
            InputLine::End => return Ok(()),
        };
        chat.toolbox.refresh().await?;
        match line.trim() {
            "" => {}
            "/exit" | "/quit" => return Ok(()),
            "/tools" => terminal::print_tools(&chat.toolbox.tools)?,
            "/reset" => {
                chat.history = History::default();
                print_line("The conversation is forgotten.")?;
            }
            command if command.starts_with('/') && !command.contains(' ') => print_line(HELP)?,
            question => match chat.turn(question).await {
                Err(error) if error.is::<io::Error>() || session.client.is_closed() => {
                    return Err(error);
                }
                Err(error) => print_to_stderr(&format!("error: {error:#}")),
                Ok(()) => {}
            },
        }
    }
}

impl Strategy {
    async fn choose(options: &Options) -> Result<Self> {
        if options.provider == Provider::None {
            return Ok(Self::Offline);
        }
        let is_optional = options.provider == Provider::Auto;
        match Model::find(
            Ollama::from_env().await?,
            options.model.as_deref().unwrap_or(DEFAULT_MODEL),
        )
        .await
        {
            Ok(model) if model.may_have_tools => Ok(Self::Native(model)),
            Ok(model) => Ok(Self::Planner(model)),
            Err(error @ OllamaError::Unreachable { .. }) if is_optional => {
                Ok(Self::offline_because(&error))
            }
            Err(error @ OllamaError::NoSuchModel(_)) if is_optional && options.model.is_none() => {
                Ok(Self::offline_because(&error))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn offline_because(error: &OllamaError) -> Self {
        print_to_stderr(&error.to_string());
        Self::Offline
    }

    fn announce(&self) {
        print_to_stderr(&match self {
            Self::Native(model) => format!("Strategy: native tool calling, with {}.", model.name),
            Self::Planner(model) => format!(
                "Strategy: prompt planner, since {} has no tool calling.",
                model.name
            ),
            Self::Offline => {
                "Strategy: offline routing, by fixed rules and with no model.".to_owned()
            }
        });
    }
}

impl Chat<'_> {
    async fn turn(&mut self, question: &str) -> Result<()> {
        self.history.begin_turn(question);
        self.toolbox.begin_turn();
        let mut outcome = self.answer(question).await;
        // An older Ollama does not report in advance whether a model supports tools.
        if let (Err(error), Strategy::Native(model)) = (&outcome, &self.strategy)
            && matches!(error.downcast_ref(), Some(OllamaError::NoTools))
        {
            self.strategy = Strategy::Planner(model.clone());
            self.strategy.announce();
            outcome = self.answer(question).await;
        }
        // A question that could not be sent would make every later request fail too.
        outcome.inspect_err(|_| self.history.drop_turn_if_unanswered())
    }

    async fn answer(&mut self, question: &str) -> Result<()> {
        let Self {
            strategy,
            toolbox,
            history,
        } = self;
        match strategy {
            Strategy::Native(model) => native::answer(model, toolbox, history).await,
            Strategy::Planner(model) => planner::answer(model, toolbox, history).await,
            Strategy::Offline => offline::answer(question, toolbox).await,
        }
    }
}

async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        outcome = work => outcome,
        _ = tokio::signal::ctrl_c() => Err(Interrupted.into()),
    }
}
