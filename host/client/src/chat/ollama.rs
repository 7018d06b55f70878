//! Ollama's HTTP API.

use std::{
    env,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use anyhow::Context;
use reqwest::{Response, StatusCode};
use serde_json::{Value, json};
use url::Url;
use zmcp_common::{
    text::excerpt,
    web::{http_client, root_cause},
};

const PORT: u16 = 11434;
const SHOW_TIMEOUT: Duration = Duration::from_secs(20);
/// A large model on a CPU may take minutes to produce its first token.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_LINE: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum OllamaError {
    #[error("Ollama does not answer at {address} ({reason}); start it, or set OLLAMA_HOST")]
    Unreachable { address: String, reason: String },
    #[error(
        "Ollama does not have the model {0}; get it with `ollama pull {0}`, or choose one with --model"
    )]
    NoSuchModel(String),
    #[error("the model does not support tools")]
    NoTools,
    #[error("Ollama failed: {0}")]
    Failed(String),
}

#[derive(Clone)]
pub struct Ollama {
    http: reqwest::Client,
    base: Url,
}

/// A streaming response.
pub struct Chunks {
    response: Response,
    unread: Vec<u8>,
}

impl Ollama {
    pub async fn from_env() -> anyhow::Result<Self> {
        let base = base_url(&env::var("OLLAMA_HOST").unwrap_or_default())
            .context("OLLAMA_HOST is not a host or a URL")?;
        Ok(Self {
            http: http_client(&base, Default::default(), None).await?,
            base,
        })
    }

    pub async fn show(&self, model: &str) -> Result<Value, OllamaError> {
        let response = self
            .post("api/show", &json!({ "model": model }), SHOW_TIMEOUT)
            .await?;
        let shown = tokio::time::timeout(SHOW_TIMEOUT, response.json())
            .await
            .ok()
            .and_then(Result::ok);
        shown.ok_or_else(|| OllamaError::Failed("it did not describe the model".to_owned()))
    }

    pub async fn chat(&self, request: &Value) -> Result<Chunks, OllamaError> {
        Ok(Chunks {
            response: self.post("api/chat", request, IDLE_TIMEOUT).await?,
            unread: Vec::new(),
        })
    }

    async fn post(
        &self,
        path: &str,
        request: &Value,
        timeout: Duration,
    ) -> Result<Response, OllamaError> {
        let unreachable = |reason| OllamaError::Unreachable {
            address: self.base.origin().ascii_serialization(),
            reason,
        };
        let sent = tokio::time::timeout(
            timeout,
            self.http
                .post(format!("{}{path}", self.base))
                .json(request)
                .send(),
        )
        .await;
        let response = sent
            .map_err(|_| unreachable("it timed out".to_owned()))?
            .map_err(|error| unreachable(root_cause(&error)))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body: Value = tokio::time::timeout(SHOW_TIMEOUT, response.json())
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default();
        Err(match (status, body["error"].as_str()) {
            (StatusCode::NOT_FOUND, Some(_)) => {
                OllamaError::NoSuchModel(request["model"].as_str().unwrap_or_default().to_owned())
            }
            (StatusCode::BAD_REQUEST, Some(message))
                if message.ends_with("does not support tools") =>
            {
                OllamaError::NoTools
            }
            (_, Some(message)) => OllamaError::Failed(message.to_owned()),
            (_, None) => unreachable(format!("something there answered {status}")),
        })
    }
}

/// Reads `OLLAMA_HOST` by Ollama's own rules. Its server binds to the same value, which may therefore be
/// the wildcard address.
fn base_url(value: &str) -> Result<Url, url::ParseError> {
    let value = value.trim().trim_matches(['"', '\'']).trim();
    let (scheme, rest, usual_port) = match value.split_once("://") {
        Some(("http", rest)) => ("http", rest, 80),
        Some((scheme, rest)) => (scheme, rest, 443),
        None if value == "ollama.com" => ("https", value, 443),
        None => ("http", value, PORT),
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let address = |host: &str| host.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if address(authority).is_none() => {
            (host, port.parse().unwrap_or(usual_port))
        }
        _ => (authority, usual_port),
    };
    let authority = match address(host).or(host.is_empty().then_some(Ipv4Addr::UNSPECIFIED.into()))
    {
        Some(IpAddr::V4(Ipv4Addr::UNSPECIFIED)) => {
            SocketAddr::from((Ipv4Addr::LOCALHOST, port)).to_string()
        }
        Some(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => {
            SocketAddr::from((Ipv6Addr::LOCALHOST, port)).to_string()
        }
        Some(address) => SocketAddr::from((address, port)).to_string(),
        None => format!("{host}:{port}"),
    };
    let base = format!("{scheme}://{authority}/{path}");
    Url::parse(&format!("{}/", base.trim_end_matches('/')))
}

impl Chunks {
    /// Returns the next chunk. The last one has `done` set, and a stream that ends without it has
    /// failed.
    pub async fn next(&mut self) -> Result<Value, OllamaError> {
        let cut_off =
            |reason: &str| OllamaError::Failed(format!("the answer was cut off: {reason}"));
        let mut has_ended = false;
        while !has_ended
            && !self.unread.trim_ascii_start().contains(&b'\n')
            && self.unread.len() <= MAX_LINE
        {
            match tokio::time::timeout(IDLE_TIMEOUT, self.response.chunk()).await {
                Ok(Ok(Some(bytes))) => self.unread.extend(bytes),
                Ok(Ok(None)) => has_ended = true,
                Ok(Err(error)) => return Err(cut_off(&root_cause(&error))),
                Err(_) => return Err(cut_off("it timed out")),
            }
        }
        let unread = self.unread.trim_ascii_start();
        let (line, rest) = unread.split_at(memchr::memchr(b'\n', unread).unwrap_or(unread.len()));
        let chunk: Value = serde_json::from_slice(line).map_err(|_| match line {
            [] => cut_off("the connection closed"),
            junk => cut_off(&excerpt(&String::from_utf8_lossy(junk), 200)),
        })?;
        self.unread = rest.to_vec();
        chunk["error"].as_str().map_or(Ok(()), |message| {
            Err(OllamaError::Failed(message.to_owned()))
        })?;
        Ok(chunk)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_host_is_read_as_ollama_reads_it() {
        for (value, url) in [
            ("", "http://127.0.0.1:11434/"),
            (":8000", "http://127.0.0.1:8000/"),
            ("0.0.0.0", "http://127.0.0.1:11434/"),
            ("::1", "http://[::1]:11434/"),
            ("[::]", "http://[::1]:11434/"),
            ("[fd00::7]:8000", "http://[fd00::7]:8000/"),
            ("box/ollama", "http://box:11434/ollama/"),
            ("box:8000/a/b/", "http://box:8000/a/b/"),
            ("box:99999", "http://box:11434/"),
            (" \"box\" ", "http://box:11434/"),
            ("http://box", "http://box/"),
            ("https://box/ollama", "https://box/ollama/"),
            ("ollama.com", "https://ollama.com/"),
        ] {
            assert_eq!(super::base_url(value).unwrap().as_str(), url, "{value}");
        }
    }
}
