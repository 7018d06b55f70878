//! Reads what a server sends. It takes everything that the official TypeScript client takes, and
//! leaves a result as JSON text.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use zmcp_protocol::{RequestId, find_id, well_formed};

use crate::{RequestError, RpcError};

/// How much of each end of an unreadable message is searched for its id.
const END_SIZE: usize = 512;

pub type Outcome = Result<Box<RawValue>, RequestError>;

pub enum Message {
    /// `id` is `None` if it cannot be one of ours.
    Response {
        id: Option<u64>,
        outcome: Outcome,
    },
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(default)]
    id: Value,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<Value>,
    jsonrpc: Option<serde::de::IgnoredAny>,
}

/// Returns the message, or those of a batch. Returns none if the bytes are not JSON-RPC.
pub fn parse(bytes: &[u8]) -> Vec<Message> {
    let text = String::from_utf8_lossy(bytes);
    let mut text = well_formed(text.trim_start_matches('\u{feff}').trim());
    // A line break would end the message if it were passed on over stdio. In JSON it is only ever
    // white space.
    if memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some() {
        text = Cow::Owned(text.replace(['\n', '\r'], " "));
    }
    if !text.starts_with('[') {
        return parse_one(&text).into_iter().collect();
    }
    let batch: Vec<&RawValue> = serde_json::from_str(&text).unwrap_or_default();
    (batch.iter())
        .filter_map(|message| parse_one(message.get()))
        .collect()
}

fn parse_one(text: &str) -> Option<Message> {
    if !text.starts_with('{') {
        return None;
    }
    let Ok(envelope) = serde_json::from_str::<Envelope>(text) else {
        // Python, for one, writes `NaN`. Without an answer, the call would wait for its deadline.
        let is_response = text.contains("\"jsonrpc\"") && text.contains("\"result\"");
        return is_response.then(|| in_place_of(text.as_bytes(), RequestError::Malformed))?;
    };
    // A log line in JSON may well have an `id`, a `method` or an `error`.
    envelope.jsonrpc?;
    let Envelope { id, params, .. } = envelope;
    Some(match envelope.method {
        Some(method) if id.is_null() => Message::Notification { method, params },
        Some(method) => Message::Request { id, method, params },
        None => Message::Response {
            id: own_id(&id),
            outcome: match (envelope.error, envelope.result) {
                (Some(error), _) => Err(RequestError::Rpc(RpcError::read(error))),
                (None, Some(result)) => Ok(result.to_owned()),
                (None, None) => Err(RequestError::Malformed),
            },
        },
    })
}

/// Reads one of our request ids or progress tokens. Some servers turn the number into a string.
pub fn own_id(id: &Value) -> Option<u64> {
    let whole = |number: f64| (number.fract() == 0.0).then_some(number as u64);
    (id.as_f64().and_then(whole)).or_else(|| id.as_str()?.parse().ok())
}

/// Returns an error that stands in for a response which cannot be read, so that only its own request
/// fails.
pub fn in_place_of(response: &[u8], error: RequestError) -> Option<Message> {
    let end = END_SIZE.min(response.len());
    in_place_of_ends(&response[..end], &response[response.len() - end..], error)
}

pub fn in_place_of_ends(head: &[u8], tail: &[u8], error: RequestError) -> Option<Message> {
    // A request of the server's has an id too, but from another series.
    if memchr::memmem::find(&head[..head.len().min(64)], b"\"method\"").is_some()
        && memchr::memmem::find(head, b"\"result\"").is_none()
    {
        return None;
    }
    let id = match find_id(head, tail)? {
        RequestId::Integer(number) => number.try_into().ok(),
        RequestId::Text(text) => text.parse().ok(),
    };
    Some(Message::Response {
        id,
        outcome: Err(error),
    })
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select};

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn a_result_is_passed_on_as_written_on_one_line(
            items in vec(select(vec!["0.6", "1.10", "1e400", "12345678901234567890123", r#""\\ud83d""#, "{}"]), 0..5),
            space in "[ \r\n\t]{0,2}",
            id in select(vec!["7", "7.0", "\"7\""]),
        ) {
            let result = format!("[{}]", items.join(&format!(",{space}")));
            let text = format!("\u{feff}{{\"result\":{result},{space}\"jsonrpc\":\"2.0\",\"id\":{id}}}");
            let [Message::Response { id, outcome }] = &parse(text.as_bytes())[..] else {
                panic!("{text} is not one response");
            };
            prop_assert_eq!(*id, Some(7));
            prop_assert_eq!(outcome.as_ref().unwrap().get(), result.replace(['\r', '\n'], " "));
        }

        #[test]
        fn other_output_is_never_taken_for_a_message(line in r#"\PC*|\{"id":1,"(error|result|method)":"[a-z]*"\}"#) {
            prop_assert!(parse(line.as_bytes()).is_empty());
        }
    }
}
