//! What both HTTP transports share: credentials, errors, and event streams.

use std::{future::ready, sync::Arc};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use reqwest::{RequestBuilder, Response, header};
use sse_stream::{Sse, SseStream};
use url::Url;
use zmcp_common::web::{http_client, root_cause};

use super::pacing::Pacer;
use crate::{
    RequestError, Target,
    oauth::{Account, Challenge},
};

pub const EVENT_STREAM: &str = "text/event-stream";

pub type Events = BoxStream<'static, Result<Sse, RequestError>>;

#[derive(Clone)]
pub struct Web {
    pub url: Url,
    http: reqwest::Client,
    account: Option<Arc<Account>>,
}

impl Web {
    /// Returns `None` for a target that is a process.
    pub async fn for_target(target: &Target) -> Result<Option<Self>> {
        let Target::Url {
            url,
            headers,
            cookies,
            account,
            ..
        } = target
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            url: url.clone(),
            http: http_client(url, headers.clone(), cookies.clone()).await?,
            account: account.clone(),
        }))
    }

    /// Sends a request with the account's token. If the server refuses that, which means that the
    /// request has not run, sends it once more with a newer token.
    pub async fn send(
        &self,
        build: impl Fn(&reqwest::Client) -> RequestBuilder,
    ) -> Result<Response, RequestError> {
        let send = async |token: Option<&String>| {
            let request = (token.into_iter()).fold(build(&self.http), RequestBuilder::bearer_auth);
            request.send().await.map_err(|error| describe(&error))
        };
        let Some(account) = &self.account else {
            return send(None).await;
        };
        let mut token = account.token().await?;
        let mut may_renew = true;
        loop {
            let response = send(token.as_ref()).await?;
            let Some(challenge) = Challenge::of(&response, token.as_deref()) else {
                return Ok(response);
            };
            if std::mem::take(&mut may_renew)
                && let Some(newer) = account.renew(&challenge).await?
            {
                token = Some(newer);
            } else {
                return Err(RequestError::SignInNeeded(challenge));
            }
        }
    }
}

/// Describes an error without its URL, which may hold a secret.
pub fn describe(error: &reqwest::Error) -> RequestError {
    if error.is_connect() {
        RequestError::NotSent(root_cause(error))
    } else {
        RequestError::Lost(root_cause(error))
    }
}

pub fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(header::CONTENT_TYPE);
    kind.is_some_and(|kind| {
        (kind.as_bytes().to_ascii_lowercase()).starts_with(EVENT_STREAM.as_bytes())
    })
}

pub fn events(response: Response, pacer: &Pacer) -> Events {
    let explain = |error| match error {
        sse_stream::Error::Body(cause) => match cause.downcast::<RequestError>() {
            Ok(own) => *own,
            Err(other) => RequestError::Lost(other.to_string()),
        },
        other => RequestError::Lost(format!("its event stream is malformed: {other}")),
    };
    let body = pacer.pace(response, true);
    SseStream::from_bytes_stream(body).map_err(explain).boxed()
}

pub async fn whole_body(response: Response, pacer: &Pacer) -> Result<Vec<u8>, RequestError> {
    let chunks = pacer.pace(response, false);
    let collecting = chunks.try_fold(Vec::new(), |mut body, chunk| {
        body.extend_from_slice(&chunk);
        ready(Ok(body))
    });
    collecting.await
}
