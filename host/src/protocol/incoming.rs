//! Parses what a client sends.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;

use super::{Code, Meta, Params, RpcError, params::Common};
use crate::config::Size;

const MAX_NESTING: usize = 128;

/// One line of stdio, or one HTTP body.
#[derive(Debug)]
pub enum Incoming {
    Single(Message),
    Batch(Vec<Message>),
}

#[derive(Debug)]
pub enum Message {
    Request(Request),
    Notification(Notification),
    Response(Response),
    Invalid(Rejection),
}

#[derive(Debug)]
pub struct Request {
    pub id: RequestId,
    pub method: String,
    pub params: Params,
    pub meta: Result<Meta, RpcError>,
}

#[derive(Debug)]
pub struct Notification {
    pub method: String,
    pub params: Params,
}

/// The client's answer to a request of the server's.
#[derive(Debug)]
pub struct Response {
    pub id: Option<RequestId>,
    /// The result, or the error object.
    pub outcome: Result<Box<RawValue>, Box<RawValue>>,
}

#[derive(Debug)]
pub struct Rejection {
    pub id: Option<RequestId>,
    pub error: RpcError,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum RequestId {
    Integer(i128),
    Text(String),
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    params: Option<Box<RawValue>>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

impl Incoming {
    pub fn parse(bytes: &[u8], max_batch: usize) -> Self {
        let text = match str::from_utf8(bytes) {
            // Windows shells put a byte order mark before what they pipe.
            Ok(text) => text.trim_start_matches('\u{feff}').trim_ascii_start(),
            Err(error) => return Self::Single(unparsable(error)),
        };
        if !text.starts_with('[') {
            return Self::Single(Message::parse(text));
        }
        match serde_json::from_str::<Vec<&RawValue>>(text) {
            Err(error) => Self::Single(unparsable(error)),
            Ok(items) if items.is_empty() => Self::Single(invalid(None, "the batch is empty")),
            Ok(items) if items.len() > max_batch => Self::Single(invalid(
                None,
                &format!(
                    "a batch may hold {max_batch} messages (`limits.calls_in_flight` in zmcp.toml)"
                ),
            )),
            Ok(items) => Self::Batch(
                items
                    .iter()
                    .map(|item| Message::parse(item.get()))
                    .collect(),
            ),
        }
    }

    /// A message past the limit, of which only the ends were kept. Clients write the id at one
    /// end or the other, and would wait in vain for an error that lacks it.
    pub fn too_large(head: &[u8], tail: &[u8], limit: Size) -> Self {
        const ID: &str = r#"\s*"id"\s*:\s*(-?\d+|"[^"\\]*")\s*"#;
        const OTHER: &str = r#"\s*"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*"#;
        static ENDS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            [
                format!(r"^\s*\{{(?:{OTHER},)*{ID},"),
                format!(r",{ID}(?:,{OTHER})*\}}\s*$"),
            ]
            .map(|pattern| Regex::new(&pattern).expect("a valid pattern"))
        });
        let found = ENDS[0].captures(head).or_else(|| ENDS[1].captures(tail));
        let id = found.and_then(|found| serde_json::from_slice(&found[1]).ok());
        Self::Single(invalid(
            id,
            &format!("the message {}", limit.exceeded("message_size")),
        ))
    }

    pub fn count_requests(&self) -> u32 {
        self.messages()
            .iter()
            .filter(|message| matches!(message, Message::Request(_)))
            .count() as u32
    }

    /// The id for an error that answers it as a whole.
    pub fn id(&self) -> Option<RequestId> {
        match self {
            Self::Single(Message::Request(request)) => Some(request.id.clone()),
            Self::Single(Message::Invalid(rejection)) => rejection.id.clone(),
            _ => None,
        }
    }

    pub fn messages(&self) -> &[Message] {
        match self {
            Self::Single(message) => std::slice::from_ref(message),
            Self::Batch(messages) => messages,
        }
    }
}

impl Notification {
    /// The request that it cancels, where it is a well-formed cancellation.
    pub fn cancelled_request(&self) -> Option<RequestId> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Cancelled {
            request_id: RequestId,
        }
        let params = (self.method == "notifications/cancelled").then_some(&self.params)?;
        Some(params.read::<Cancelled>().ok()?.request_id)
    }
}

/// The first round of a tool call, which is most of what arrives.
#[derive(Deserialize)]
struct PlainCall<'a> {
    jsonrpc: &'a str,
    id: RequestId,
    method: &'a str,
    #[serde(borrow)]
    params: Common<'a>,
}

impl Message {
    fn parse(text: &str) -> Self {
        Self::parse_plain_call(text).unwrap_or_else(|| Self::parse_any(text))
    }

    /// In one pass, where `parse_any` takes two.
    fn parse_plain_call(text: &str) -> Option<Self> {
        let PlainCall {
            jsonrpc: "2.0",
            id,
            method: method @ "tools/call",
            params,
        } = serde_json::from_str(text).ok()?
        else {
            return None;
        };
        let (params, meta) = params.split();
        let is_plain =
            text.starts_with('{') && !params.is_retry && !nests_too_deeply(text.as_bytes());
        is_plain.then(|| {
            Self::Request(Request {
                id,
                method: method.to_owned(),
                params,
                meta: Ok(meta),
            })
        })
    }

    fn parse_any(text: &str) -> Self {
        if !text.starts_with('{') {
            return match serde_json::from_str::<de::IgnoredAny>(text) {
                Ok(_) => invalid(None, "a message must be a JSON object"),
                Err(error) => unparsable(error),
            };
        }
        let envelope: Envelope = match serde_json::from_str(text) {
            Ok(envelope) => envelope,
            Err(error) if error.is_data() => return invalid(None, &error.to_string()),
            Err(error) => return unparsable(error),
        };
        let id: Option<RequestId> = read(envelope.id);
        if let (None, Some(outcome)) = (
            envelope.method,
            envelope.error.map(Err).or(envelope.result.map(Ok)),
        ) {
            let outcome = outcome.map(RawValue::to_owned).map_err(RawValue::to_owned);
            return Self::Response(Response { id, outcome });
        }
        if envelope.id.is_some() && id.is_none() {
            return invalid(None, "`id` must be a string or an integer");
        }
        if read::<&str>(envelope.jsonrpc) != Some("2.0") {
            return invalid(id, "`jsonrpc` must be \"2.0\"");
        }
        let Some(method) = read(envelope.method) else {
            return invalid(id, "`method` must be a string");
        };
        if envelope
            .params
            .as_ref()
            .is_some_and(|params| !params.get().starts_with(['{', '[']))
        {
            return invalid(id, "`params` must be an object");
        }
        if nests_too_deeply(text.as_bytes()) {
            return invalid(
                id,
                &format!("JSON nesting is limited to {MAX_NESTING} levels"),
            );
        }
        let (params, meta) = Params::parse(envelope.params);
        match id {
            Some(id) => Self::Request(Request {
                id,
                method,
                meta,
                params,
            }),
            None => Self::Notification(Notification { method, params }),
        }
    }
}

impl<'de> Deserialize<'de> for RequestId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get();
        let id = json
            .parse()
            .map(Self::Integer)
            .or_else(|_| serde_json::from_str(json).map(Self::Text));
        id.map_err(|_| de::Error::custom("expected a string or an integer"))
    }
}

fn even_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'de RawValue>, D::Error> {
    <&RawValue>::deserialize(deserializer).map(Some)
}

fn read<'a, T: Deserialize<'a>>(json: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(json?.get()).ok()
}

fn unparsable(reason: impl std::fmt::Display) -> Message {
    let error = RpcError::new(Code::ParseError, format!("Parse error: {reason}"));
    Message::Invalid(Rejection { id: None, error })
}

fn invalid(id: Option<RequestId>, reason: &str) -> Message {
    Message::Invalid(Rejection {
        id,
        error: RpcError::invalid_request(format!("Invalid request: {reason}")),
    })
}

/// `json` must be valid. serde_json has no depth limit where it only skips over a value.
fn nests_too_deeply(json: &[u8]) -> bool {
    if memchr::memchr2_iter(b'{', b'[', json)
        .nth(MAX_NESTING)
        .is_none()
    {
        return false;
    }
    let (mut depth, mut in_string) = (0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth -= 1,
            _ => {}
        }
        if depth > MAX_NESTING {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_request_keeps_its_id_method_and_params(id in any::<i64>(), method in ".*", text in ".*") {
            let params = json!({ "text": text });
            let line = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
            let Message::Request(request) = Message::parse(&line.to_string()) else { panic!("refused") };
            prop_assert_eq!(request.params.read::<Value>().unwrap(), params);
            prop_assert_eq!((request.id, request.method), (RequestId::Integer(id.into()), method));
        }

        #[test]
        fn a_call_is_read_alike_in_one_pass_and_in_two(params in r#"\{"name":("a"|7|null)(,"arguments":(null|\[\]|\{"a":1\}))?(,"_meta":(3|\{"progressToken":1\}))?(,"requestState":"s")?\}|\[null,"a",\{\},null,null\]"#) {
            let line = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
            let outline = |message| match message {
                Message::Request(Request { params, meta, .. }) => format!("{:?}", (params.name, params.arguments, params.is_retry, meta)),
                other => panic!("{other:?}"),
            };
            prop_assert_eq!(outline(Message::parse(&line)), outline(Message::parse_any(&line)));
        }

        #[test]
        fn a_damaged_line_is_refused_unless_it_is_still_json(at in 0..55usize, byte in any::<u8>()) {
            let mut line = br#"{"jsonrpc":"2.0","id":7,"method":"ping","params":{"a":[]}}"#.to_vec();
            line[at] = byte;
            let unparsable = matches!(
                Incoming::parse(&line, 1).messages(),
                [Message::Invalid(rejection)] if rejection.error.code == Code::ParseError
            );
            prop_assert_eq!(unparsable, serde_json::from_slice::<Value>(&line).is_err());
        }

        #[test]
        fn only_brackets_outside_strings_count_as_nesting(depth in 120..136usize, text in r#"[\[{"\\]{0,200}"#) {
            let json = format!("{}{}{}", "[".repeat(depth), json!(text), "]".repeat(depth));
            prop_assert_eq!(nests_too_deeply(json.as_bytes()), depth > MAX_NESTING);
        }
    }
}
