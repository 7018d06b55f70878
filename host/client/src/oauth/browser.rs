//! Sends the user to a sign-in page, and waits on a loopback port for their browser to come back.

use std::{collections::HashMap, env, net::Ipv4Addr, process::Stdio, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use axum::{
    Router,
    http::{StatusCode, Uri},
    routing::get,
};
use tokio::{net::TcpListener, sync::mpsc, time::timeout};
use url::Url;

use crate::terminal;

const PATH: &str = "/callback";
const VISIT_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Callback {
    listener: TcpListener,
    url: Url,
}

impl Callback {
    /// Without a port, takes a free one.
    pub async fn listen(port: Option<u16>) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await;
        let listener = listener.context("cannot listen for the browser's answer")?;
        let url = format!("http://{}{PATH}", listener.local_addr()?).parse()?;
        Ok(Self { listener, url })
    }

    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Opens the page, and returns the URL that the browser is sent back to.
    pub async fn visit(self, page: &str) -> Result<Url> {
        let page = Url::parse(page)?;
        // Another scheme could have the system open a file or start a program.
        ensure!(
            ["http", "https"].contains(&page.scheme()),
            "the sign-in page is not a web page"
        );
        let (own_url, state) = (self.url, parameters(&page).remove("state"));
        let (arrivals, mut arrived) = mpsc::channel(1);
        let handle = move |uri: Uri| async move {
            let mut url = own_url;
            url.set_query(uri.query());
            // Any web page can make the browser request this address.
            if parameters(&url).remove("state") != state {
                return (
                    StatusCode::BAD_REQUEST,
                    "This is not the sign-in that zmcp is waiting for.",
                );
            }
            let _ = arrivals.try_send(url);
            (
                StatusCode::OK,
                "You can close this page, and go back to the terminal.",
            )
        };
        let (done, serving) = tokio::sync::oneshot::channel::<()>();
        let server = axum::serve(self.listener, Router::new().route(PATH, get(handle)));
        tokio::spawn(
            server
                .with_graceful_shutdown(async { _ = serving.await })
                .into_future(),
        );

        terminal::print_to_stderr(&format!("To sign in, open this page: {page}"));
        if let Err(error) = open_in_browser(page.as_str()) {
            terminal::print_to_stderr(&format!("warning: cannot start a browser: {error}"));
        }
        let url = timeout(VISIT_TIMEOUT, arrived.recv()).await.ok().flatten();
        drop(done);
        let url = url.with_context(|| format!("nobody signed in within {VISIT_TIMEOUT:?}"))?;
        let answer = parameters(&url);
        if let Some(code) = answer.get("error") {
            bail!(
                "it was refused: {}",
                answer.get("error_description").unwrap_or(code)
            );
        }
        Ok(url)
    }
}

fn parameters(url: &Url) -> HashMap<String, String> {
    url.query_pairs().into_owned().collect()
}

/// `BROWSER` is a command, in which `%s` stands for the URL. Without that, the URL comes last.
fn open_in_browser(url: &str) -> std::io::Result<()> {
    let chosen = env::var("BROWSER").unwrap_or_default();
    let mut words = if std::path::Path::new(&chosen).is_file() {
        vec![chosen]
    } else {
        shlex::split(&chosen).unwrap_or_default()
    };
    if words.is_empty() {
        return open::that_detached(url);
    } else if words.iter().all(|word| !word.contains("%s")) {
        words.push("%s".to_owned());
    }
    let mut command = std::process::Command::new(&words[0]);
    (command.args(words[1..].iter().map(|word| word.replace("%s", url))))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command.spawn().map(drop)
}
