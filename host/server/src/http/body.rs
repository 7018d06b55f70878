//! Reads a request's body, within the limits on its size, its time and the server's memory.

use axum::{
    body::{Body, HttpBody},
    http::{HeaderMap, StatusCode, header},
};
use http_body_util::BodyExt;
use tokio::time::timeout;
use zmcp_common::limits::{Lease, SMALL_MESSAGE};
use zmcp_pipeline::Caller;
use zmcp_protocol::{ErrorKind, Incoming, Request};

use super::{headers::media_types, respond::Refusal};
use crate::Server;

/// Returns the message, and the memory that is reserved for it if it is large.
pub async fn read(
    server: &Server,
    caller: &Caller,
    headers: &HeaderMap,
    mut body: Body,
) -> Result<(Incoming, Option<Lease>), Refusal> {
    // A web page can post a form or plain text to another origin without a CORS preflight.
    if media_types(headers, header::CONTENT_TYPE)
        .any(|kind| !kind.eq_ignore_ascii_case("application/json"))
    {
        return Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "The Content-Type must be application/json",
        ));
    }
    let (limit, time) = (server.limits.message_size, server.limits.request_timeout.0);
    let too_large = || {
        Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("The message {}", limit.exceeded("message_size")),
        )
    };
    if body.size_hint().lower() > limit.bytes() as u64 {
        return Err(too_large());
    }
    let expected = body
        .size_hint()
        .exact()
        .map_or(limit.bytes(), |length| length as usize);
    let mut bytes = Vec::new();
    // Returns whether the body has ended.
    let mut read_past = async |length: usize, bytes: &mut Vec<u8>| {
        while bytes.len() <= length {
            let Some(frame) = body.frame().await else {
                return Ok(true);
            };
            let frame = frame.map_err(|error| {
                Refusal::new(
                    StatusCode::BAD_REQUEST,
                    format!("The body cannot be read: {error}"),
                )
            })?;
            bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
        Ok::<_, Refusal>(false)
    };
    let too_slow = |_| {
        let message = format!(
            "The body did not arrive within {time:?} (`limits.request_timeout` in zmcp.toml)"
        );
        Refusal::new(StatusCode::REQUEST_TIMEOUT, message)
    };
    let small = limit.bytes().min(SMALL_MESSAGE / 4);
    if timeout(time, read_past(small, &mut bytes))
        .await
        .map_err(too_slow)??
    {
        return Ok((server.parse(&bytes), None));
    }
    // The rest of a large body stays in the socket until there is memory for it. Reserve what the
    // parsed request will need, so that it is not read only to be refused.
    let (buffers, holder) = (&server.pipeline.buffers, caller.holder());
    // Count the wait as a call, so that one caller cannot tie up every connection.
    let _call = (server.calls.try_take(&holder, 1)).ok_or_else(|| server.too_many_calls(caller))?;
    let memory = timeout(
        time,
        buffers.reserve_request(&holder, Request::memory_for_text(expected)),
    )
    .await;
    let memory = memory.map_err(|_| ErrorKind::Busy.refused(buffers.exhausted()))?;
    bytes.reserve_exact(expected.saturating_sub(bytes.len()));
    if !timeout(time, read_past(limit.bytes(), &mut bytes))
        .await
        .map_err(too_slow)??
    {
        return Err(too_large());
    }
    Ok((server.parse(&bytes), Some(memory)))
}
