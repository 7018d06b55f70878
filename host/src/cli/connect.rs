//! Chooses the server for `list`, `call`, `repl` and `chat`, and opens and closes the session with
//! it.

use std::{
    env,
    ffi::OsString,
    io::{self, IsTerminal},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;
use zmcp_client::{
    InteractiveClient, Options, ResponseTimeout, Target,
    oauth::{Account, SignIn},
    terminal::{Input, Interrupted, Session},
};
use zmcp_config::{Environment, Places, describe_unset};
use zmcp_protocol::OAuthClient;
use zmcp_sandbox::StopSignals;

use super::arguments::Sources;

pub const HEADER_FORM: &str = "a --header is written as 'Name: value', on one line";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const INSTALL_TIMEOUT: Duration = Duration::from_secs(30 * 60);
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
    #[command(flatten)]
    oauth: OAuthOptions,
    /// How long to wait for the server [default: 20s, and for a call 2m after its last progress]
    #[arg(long, value_parser = seconds_or_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    sources: Sources,
    /// Start this command as the server
    #[arg(last = true, conflicts_with = "Sources")]
    command: Vec<OsString>,
    /// The only tool that the command needs.
    #[arg(skip)]
    pub tool: Option<String>,
}

#[derive(Args)]
pub struct OAuthOptions {
    /// Sign in as this OAuth client, in place of registering one
    #[arg(long, value_name = "ID", requires = "url")]
    client_id: Option<String>,
    /// The variable or stored secret that holds that client's secret
    #[arg(long, value_name = "NAME", requires = "client_id")]
    pub client_secret_variable: Option<String>,
    /// Sign in with this Client ID Metadata Document, where the server takes those
    #[arg(long, value_name = "URL", requires = "url")]
    client_metadata_url: Option<String>,
}

impl OAuthOptions {
    pub fn client(&self, environment: &Environment) -> Result<OAuthClient> {
        let secret = |name: &String| {
            // The error does not quote it, since it may be the secret itself.
            ensure!(
                super::secret::check_name(name).is_ok(),
                "--client-secret-variable takes the name of a variable"
            );
            environment.text(name).with_context(|| describe_unset(name))
        };
        Ok(OAuthClient {
            client_id: self.client_id.clone(),
            client_secret: self
                .client_secret_variable
                .as_ref()
                .map(secret)
                .transpose()?,
            client_metadata_url: self.client_metadata_url.clone(),
            ..OAuthClient::default()
        })
    }
}

/// Whether there is someone to sign in, or a program that they have chosen for it.
pub fn can_open_a_browser() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
        || env::var_os("BROWSER").is_some_and(|browser| !browser.is_empty())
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
        let (timeout, (target, sign_in)) = (self.timeout, self.target()?);
        // zmcp may have to install packages first. It limits each step itself, and shows its progress.
        let usual = if matches!(target, Target::ThisProgram(_)) {
            INSTALL_TIMEOUT
        } else {
            CONNECT_TIMEOUT
        };
        let history = if let InputMode::Interactive(name) = mode {
            Places::find().ok().map(|places| places.history.join(name))
        } else {
            None
        };
        super::block_on(tokio::runtime::Builder::new_current_thread(), async {
            let (mut signals, input) = (StopSignals::terminate_or_hang_up()?, Input::new(history)?);
            let options = Options::new(ResponseTimeout::from_flag(timeout.unwrap_or(usual)));
            let can_ask_the_user = mode != InputMode::OneShot || input.is_terminal();
            let client = tokio::select! {
                client = InteractiveClient::connect(&target, options, can_ask_the_user, sign_in) => client?,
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

    fn target(self) -> Result<(Target, Option<SignIn>)> {
        let Some(url) = self.url else {
            if !self.command.is_empty() {
                return Ok((Target::Command(self.command), None));
            }
            let mut arguments = self.sources.to_arguments()?;
            arguments.push(
                self.tool
                    .map_or("--wait".into(), |tool| format!("--wait={tool}").into()),
            );
            return Ok((Target::ThisProgram(arguments), None));
        };
        let headers: HeaderMap = self
            .headers
            .iter()
            .map(|line| header(line))
            .collect::<Result<_>>()?;
        let (mut account, mut sign_in) = (None, None);
        if let Ok(Places { secrets, .. }) = Places::find()
            && !headers.contains_key(AUTHORIZATION)
        {
            let client = self.oauth.client(&Environment {
                stored: secrets.read().unwrap_or_default(),
            })?;
            let own = account.insert(Account::new(&url, &secrets.tokens()));
            sign_in = can_open_a_browser().then(|| SignIn::new(own.clone(), client));
        }
        let target = Target::Url {
            url,
            headers,
            transport: None,
            cookies: None,
            account,
        };
        Ok((target, sign_in))
    }
}

/// Parses a `--header`. The error does not quote the line, since it may hold a token.
pub fn header(line: &str) -> Result<(HeaderName, HeaderValue)> {
    let parsed = line
        .split_once(':')
        .and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?)));
    parsed.context(HEADER_FORM)
}

fn seconds_or_duration(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&format!("{text}s")))
}
