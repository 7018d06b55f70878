//! Chooses the server for `list`, `call`, `repl` and `chat`, and opens and closes the session with
//! it.

use std::{ffi::OsString, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use clap::Args;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;
use zmcp_client::{
    Client, Options, ResponseTimeout, Target,
    terminal::{Input, Interrupted, Session},
};
use zmcp_config::Places;
use zmcp_sandbox::StopSignals;

use super::arguments::Sources;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Longer than zmcp's own deadline for a call, whose error message is more informative.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Args)]
#[command(next_help_heading = "The server (this zmcp by default)")]
pub struct Server {
    /// Use the server at this URL, over Streamable HTTP or HTTP+SSE
    #[arg(long, value_parser = zmcp_config::web_url, conflicts_with_all = ["command", "Sources"])]
    url: Option<Url>,
    /// Send this with each request, as in 'Authorization: Bearer TOKEN'; repeatable
    #[arg(
        long = "header",
        short = 'H',
        value_name = "NAME: VALUE",
        requires = "url"
    )]
    headers: Vec<String>,
    /// How long to wait for the server [default: 20s, and for a call 2m after its last progress]
    #[arg(long, value_parser = seconds_or_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    sources: Sources,
    /// Start this command as the server
    #[arg(last = true, conflicts_with = "Sources")]
    command: Vec<OsString>,
}

/// How a command uses stdin, which decides whether it can answer a server's elicitations.
#[derive(Clone, Copy, PartialEq)]
pub enum InputMode {
    /// Elicitations are answered only if stdin is a terminal.
    OneShot,
    /// Commands and answers are read from stdin, even if it is a pipe. The string names the history
    /// file.
    Interactive(&'static str),
}

impl Server {
    /// Connects, runs `work`, and closes the session and the server even if `work` fails or is
    /// interrupted.
    pub fn run(
        self,
        mode: InputMode,
        work: impl AsyncFnOnce(&Session) -> Result<ExitCode>,
    ) -> Result<ExitCode> {
        let (timeout, target) = (self.timeout, self.target()?);
        let history = if let InputMode::Interactive(name) = mode {
            Places::find().ok().map(|places| places.history.join(name))
        } else {
            None
        };
        super::block_on(tokio::runtime::Builder::new_current_thread(), async {
            let (mut signals, input) = (StopSignals::terminate_or_hang_up()?, Input::new(history)?);
            let options = Options {
                can_ask_the_user: mode != InputMode::OneShot || input.is_terminal(),
                ..Options::new(ResponseTimeout::from_flag(
                    timeout.unwrap_or(CONNECT_TIMEOUT),
                ))
            };
            let client = tokio::select! {
                client = Client::connect(&target, options) => client?,
                _ = tokio::signal::ctrl_c() => return Err(Interrupted.into()),
                () = signals.next() => return Err(Interrupted.into()),
            };
            let session = Session {
                client: &client,
                input,
                idle_timeout: timeout.unwrap_or(CALL_TIMEOUT),
            };
            let outcome = tokio::select! {
                outcome = work(&session) => outcome,
                _ = tokio::signal::ctrl_c(), if mode == InputMode::OneShot => {
                    Err(Interrupted.into())
                }
                () = signals.next() => Err(Interrupted.into()),
            };
            client.close().await;
            outcome
        })
    }

    fn target(self) -> Result<Target> {
        Ok(match self.url {
            Some(url) => Target::Url {
                url,
                transport: None,
                cookies: None,
                headers: self
                    .headers
                    .iter()
                    .map(|line| header(line))
                    .collect::<Result<HeaderMap>>()?,
            },
            None if self.command.is_empty() => Target::ThisProgram(self.sources.to_arguments()?),
            None => Target::Command(self.command),
        })
    }
}

/// Parses a `--header`. The error does not quote the line, since it may hold a token.
fn header(line: &str) -> Result<(HeaderName, HeaderValue)> {
    let parsed = line
        .split_once(':')
        .and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?)));
    parsed.context("a --header is written as 'Name: value', on one line")
}

fn seconds_or_duration(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&format!("{text}s")))
}
