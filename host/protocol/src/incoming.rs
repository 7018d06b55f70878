//! The parser for what a client sends. It reads a message in one pass and drops no parameter: each
//! stays as JSON text until a method asks for it, so no number loses a digit.

use std::{
    fmt,
    sync::{Arc, LazyLock},
};

use regex::bytes::Regex;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor, value::MapDeserializer},
};
use serde_json::value::RawValue;
use zmcp_common::{
    text::{excerpt, without_position},
    units::Size,
};
use zmcp_plugin_api::{Capabilities, LogLevel};

use crate::{
    CallError, ErrorKind,
    parse_cost::{MAX_NESTING, ParseCost},
};

/// An id is kept, and repeated in every message about its request, outside the limit on memory.
const MAX_ID_LENGTH: usize = 1024;

/// A client's name is kept in its session's id.
const MAX_CLIENT_NAME: usize = 64;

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
    pub meta: Result<Meta, CallError>,
    /// An estimate of the memory that it takes while it is being answered.
    pub memory: usize,
}

/// The members of `params`, in the order that the client wrote them.
#[derive(Debug, Default)]
pub struct Params(Vec<(String, Box<RawValue>)>);

/// What a request says about itself in `_meta`.
#[derive(Debug, Default, Deserialize)]
#[serde(expecting = "an object")]
pub struct Meta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    pub revision: Option<String>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub capabilities: Option<Arc<Capabilities>>,
    #[serde(rename = "io.modelcontextprotocol/logLevel")]
    pub log_level: Option<LogLevel>,
    /// A progress token has the same form as a request's id.
    #[serde(rename = "progressToken")]
    pub progress_token: Option<RequestId>,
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
    pub error: CallError,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum RequestId {
    Integer(i128),
    Text(String),
}

/// A message's members, each still unchecked, so that an error about one can carry the id.
#[derive(Deserialize)]
struct Envelope<'a, P> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    params: Option<P>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

/// `params` as it was sent. JSON-RPC allows an array, but no method of MCP takes one.
enum SentParams {
    Object(Params),
    Array,
    Scalar,
}

impl Incoming {
    /// `max_memory` bounds what the message may take once it is parsed into values.
    pub fn parse(bytes: &[u8], max_batch: usize, max_memory: Size) -> Self {
        let text = match str::from_utf8(bytes) {
            // Windows shells put a byte order mark before what they pipe.
            Ok(text) => text.trim_start_matches('\u{feff}').trim_ascii_start(),
            Err(error) => return Self::Single(unparsable(error)),
        };
        let text = &*crate::well_formed(text);
        if !text.starts_with('[') {
            return Self::Single(Message::parse(text, max_memory));
        }
        let refuse = |reason: &str| Self::Single(invalid(None, reason));
        match serde_json::from_str::<Vec<&RawValue>>(text) {
            Err(error) => Self::Single(unparsable(error)),
            Ok(items) if items.is_empty() => refuse("the batch is empty"),
            Ok(items) if items.len() > max_batch => refuse(&format!(
                "a batch may hold {max_batch} messages (`limits.calls_in_flight` in zmcp.toml)"
            )),
            Ok(items) => {
                // The messages of a batch are in memory together.
                if let Err(reason) = ParseCost::of(bytes).fits(max_memory) {
                    return refuse(&format!("the batch {reason}"));
                }
                let parse = |item: &&RawValue| Message::parse(item.get(), max_memory);
                Self::Batch(items.iter().map(parse).collect())
            }
        }
    }

    /// A message over the size limit, of which only the two ends were kept.
    pub fn too_large(head: &[u8], tail: &[u8], limit: Size) -> Self {
        let reason = format!("the message {}", limit.exceeded("message_size"));
        Self::Single(invalid(find_id(head, tail), &reason))
    }

    /// The sum of [`Request::memory`].
    pub fn memory(&self) -> usize {
        self.requests().map(|request| request.memory).sum()
    }

    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.messages().iter().filter_map(|message| match message {
            Message::Request(request) => Some(request),
            _ => None,
        })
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

impl Request {
    /// A request's text is held three times: as its parameters, as the backend's request, and in the
    /// queue to that backend.
    pub fn memory_for_text(length: usize) -> usize {
        3 * length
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

impl Message {
    fn parse(text: &str, max_memory: Size) -> Self {
        if !text.starts_with('{') {
            return match serde_json::from_str::<IgnoredAny>(text) {
                Ok(_) => invalid(None, "a message must be a JSON object"),
                Err(error) => unparsable(error),
            };
        }
        // A short message can neither nest too deeply nor take much memory.
        let cost = if text.len() > 2 * MAX_NESTING {
            ParseCost::of(text.as_bytes())
        } else {
            ParseCost::default()
        };
        let excess = match cost.fits(max_memory) {
            Err(reason) => Some(format!("the message {reason}")),
            Ok(()) => (cost.depth > MAX_NESTING)
                .then(|| format!("JSON nesting is limited to {MAX_NESTING} levels")),
        };
        let parsed = match excess {
            // The client gets its id back, but none of its parameters is kept.
            Some(reason) => serde_json::from_str::<Envelope<IgnoredAny>>(text)
                .map(|envelope| invalid(read(envelope.id), &reason)),
            None => serde_json::from_str(text).map(|envelope| {
                Self::check(envelope, Request::memory_for_text(text.len()) + cost.memory)
            }),
        };
        parsed.unwrap_or_else(|error| {
            if error.is_data() {
                invalid(None, &error.to_string())
            } else {
                unparsable(error)
            }
        })
    }

    fn check(envelope: Envelope<SentParams>, memory: usize) -> Self {
        let id: Option<RequestId> = read(envelope.id);
        let outcome = envelope.error.map(Err).or(envelope.result.map(Ok));
        if let (None, Some(outcome)) = (envelope.method, outcome) {
            let outcome = outcome.map(RawValue::to_owned).map_err(RawValue::to_owned);
            return Self::Response(Response { id, outcome });
        }
        if envelope.id.is_some() && id.is_none() {
            return invalid(
                None,
                &format!("`id` must be a string or an integer, of at most {MAX_ID_LENGTH} bytes"),
            );
        }
        if read::<&str>(envelope.jsonrpc) != Some("2.0") {
            return invalid(id, "`jsonrpc` must be \"2.0\"");
        }
        let Some(method) = read(envelope.method) else {
            return invalid(id, "`method` must be a string");
        };
        let (meta, params) = match envelope.params {
            None => (Ok(Meta::default()), Params::default()),
            Some(SentParams::Object(params)) => (params.meta(), params),
            Some(SentParams::Array) => (
                Err(ErrorKind::InvalidMeta.refused("Invalid params: they must be an object")),
                Params::default(),
            ),
            Some(SentParams::Scalar) => return invalid(id, "`params` must be an object"),
        };
        match id {
            Some(id) => Self::Request(Request {
                id,
                method,
                params,
                meta,
                memory,
            }),
            None => Self::Notification(Notification { method, params }),
        }
    }
}

impl Params {
    /// A member that is `null` counts as absent.
    pub fn get(&self, key: &str) -> Option<&RawValue> {
        let (_, value) = self.0.iter().find(|(name, _)| name == key)?;
        Some(&**value).filter(|value| value.get() != "null")
    }

    /// Returns `None` too if the member is not a string.
    pub fn text(&self, key: &str) -> Option<String> {
        read(self.get(key))
    }

    /// Returns the name that a client gives itself, in `initialize` or in a request's `_meta`.
    pub fn client_name(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }
        #[derive(Deserialize)]
        struct NamedInMeta {
            #[serde(rename = "io.modelcontextprotocol/clientInfo")]
            client: Named,
        }
        let named = read(self.get("clientInfo"))
            .or_else(|| read(self.get("_meta")).map(|NamedInMeta { client }| client));
        named.map(|Named { name }| excerpt(&name, MAX_CLIENT_NAME).into_owned())
    }

    /// Reads the members into a method's own type. The error names the one that is wrong.
    pub fn read<'a, T: Deserialize<'a>>(&'a self) -> Result<T, CallError> {
        let members = || {
            let members = self.0.iter().map(|(key, value)| (key.as_str(), &**value));
            MapDeserializer::<_, serde_json::Error>::new(members)
        };
        // Keeping track of the path is slow, so that is done only to explain a failure.
        T::deserialize(members()).or_else(|_| {
            serde_path_to_error::deserialize(members()).map_err(|error| {
                CallError::invalid_params(format!("Invalid params: {}", without_position(&error)))
            })
        })
    }

    fn meta(&self) -> Result<Meta, CallError> {
        // A proxy in front of zmcp might take the second of two, where zmcp takes the first.
        for key in [
            "_meta",
            "name",
            "arguments",
            "requestState",
            "inputResponses",
        ] {
            if self.0.iter().filter(|(name, _)| name == key).count() > 1 {
                return Err(ErrorKind::InvalidMeta
                    .refused(format!("Invalid params: duplicate field `{key}`")));
            }
        }
        let Some(meta) = self.get("_meta") else {
            return Ok(Meta::default());
        };
        #[derive(Deserialize)]
        struct OnlyMeta {
            _meta: Meta,
        }
        // The second reading only finds the path to the mistake, for the message.
        serde_json::from_str(meta.get())
            .or_else(|_| self.read().map(|OnlyMeta { _meta }| _meta))
            .map_err(|error| ErrorKind::InvalidMeta.refused(error.message))
    }
}

impl<'de> Deserialize<'de> for SentParams {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::Scalar)
    }
}

impl<'de> Visitor<'de> for SentParams {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let members = std::iter::from_fn(|| map.next_entry().transpose());
        Ok(Self::Object(Params(members.collect::<Result<_, _>>()?)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Self::Array)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(Self::Scalar)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(Self::Scalar)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(Self::Scalar)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(Self::Scalar)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(Self::Scalar)
    }
}

impl<'de> Deserialize<'de> for RequestId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get();
        if json.len() > MAX_ID_LENGTH + "\"\"".len() {
            return Err(de::Error::custom(format!(
                "it is longer than {MAX_ID_LENGTH} bytes"
            )));
        }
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
    let error = ErrorKind::ParseError.refused(format!("Parse error: {reason}"));
    Message::Invalid(Rejection { id: None, error })
}

fn invalid(id: Option<RequestId>, reason: &str) -> Message {
    Message::Invalid(Rejection {
        id,
        error: CallError::invalid_request(format!("Invalid request: {reason}")),
    })
}

/// Finds a message's id in its first and last bytes, where the rest is too large to parse. Programs
/// write the id at one end or the other, and would wait in vain for an error that lacks it.
pub fn find_id(head: &[u8], tail: &[u8]) -> Option<RequestId> {
    const ID: &str = r#"\s*"id"\s*:\s*(-?\d+|"[^"\\]*")\s*"#;
    const OTHER: &str = r#"\s*"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*"#;
    static ENDS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            format!(r"^\s*\{{(?:{OTHER},)*{ID},"),
            format!(r",{ID}(?:,{OTHER})*\}}\s*$"),
        ]
        .map(|pattern| Regex::new(&pattern).expect("a valid pattern"))
    });
    let found = ENDS[0].captures(head).or_else(|| ENDS[1].captures(tail))?;
    serde_json::from_slice(&found[1]).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    const MEMORY: Size = Size::mebibytes(1);

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn a_request_keeps_its_id_method_and_params(id in any::<i64>(), method in ".*", text in ".*") {
            let params = json!({ "text": text });
            let line = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
            let Message::Request(request) = Message::parse(&line.to_string(), MEMORY) else { panic!("refused") };
            prop_assert_eq!(request.params.read::<Value>().unwrap(), params);
            prop_assert_eq!((request.id, request.method), (RequestId::Integer(id.into()), method));
        }

        #[test]
        fn a_tool_call_keeps_the_parameters_that_zmcp_does_not_know(key in "x.*", number: i64) {
            let params = json!({ "name": "a", key: { "ttl": number }, "arguments": {}, "_meta": { "x": 1 } });
            let line = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
            let Message::Request(request) = Message::parse(&line.to_string(), MEMORY) else { panic!("refused") };
            prop_assert_eq!(request.params.read::<Value>().unwrap(), params);
        }

        #[test]
        fn a_damaged_line_is_refused_unless_it_is_still_json(at in 0..55usize, byte in any::<u8>()) {
            let mut line = br#"{"jsonrpc":"2.0","id":7,"method":"ping","params":{"a":[]}}"#.to_vec();
            line[at] = byte;
            let unparsable = matches!(
                Incoming::parse(&line, 1, MEMORY).messages(),
                [Message::Invalid(rejection)] if rejection.error.kind == ErrorKind::ParseError
            );
            prop_assert_eq!(unparsable, serde_json::from_slice::<Value>(&line).is_err());
        }
    }
}
