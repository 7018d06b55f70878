//! MCP's headers. In 2026-07-28 they repeat parts of the body for proxies to route by, so the two
//! must agree.

use std::borrow::Cow;

use axum::{
    extract::NestedPath,
    http::{HeaderMap, HeaderName, request::Parts},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;
use zmcp_pipeline::catalog::Catalog;
use zmcp_protocol::{CallError, ErrorKind, Mirror, Request, Revision};

pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const MAX_SAFE_INTEGER: f64 = ((1u64 << f64::MANTISSA_DIGITS) - 1) as f64;
pub const REVISION: &str = "MCP-Protocol-Version";

/// Returns the media types in an `Accept` or `Content-Type` header, without their parameters. Types
/// with `q=0` are skipped.
pub fn media_types(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let items = headers
        .get_all(name)
        .into_iter()
        .flat_map(|value| value.to_str().unwrap_or("?").split(','));
    let is_refusal = |parameter: &str| {
        parameter
            .trim()
            .strip_prefix("q=")
            .is_some_and(|weight| weight.parse() == Ok(0.0))
    };
    let wanted = items.filter(move |item| !item.split(';').any(is_refusal));
    wanted
        .filter_map(|item| item.split(';').next())
        .map(str::trim)
        .filter(|kind| !kind.is_empty())
}

/// The path under which an embedding program has nested zmcp's routes, such as `/ai`, or else "".
pub fn mount_prefix(request: &Parts) -> &str {
    let nested = request.extensions.get::<NestedPath>();
    nested.map_or("", |path| path.as_str().trim_end_matches('/'))
}

/// Checks a request that names its revision in `_meta`.
pub fn check(
    headers: &HeaderMap,
    request: &Request,
    revision: &str,
    catalog: &Catalog,
) -> Result<(), CallError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Subject {
        uri: Option<String>,
        task_id: Option<String>,
    }
    expect(REVISION, single(headers, REVISION)?, Some(revision))?;
    // An unknown revision may use any headers, so leave it for the server to reject.
    if Revision::parse(revision)
        .is_none_or(|known| known.has_handshake() && !headers.contains_key("Mcp-Method"))
    {
        return Ok(());
    }
    expect(
        "Mcp-Method",
        single(headers, "Mcp-Method")?,
        Some(&request.method),
    )?;
    let subject = match request.method.as_str() {
        "tools/call" | "prompts/get" => request.params.text("name"),
        "resources/read" => request.params.read::<Subject>()?.uri,
        "tasks/get" | "tasks/update" | "tasks/cancel" => request.params.read::<Subject>()?.task_id,
        _ => return Ok(()),
    };
    expect(
        "Mcp-Name",
        decoded(headers, "Mcp-Name")?.as_deref(),
        subject.as_deref(),
    )?;
    let tool = subject
        .filter(|_| request.method == "tools/call")
        .and_then(|name| catalog.tools.get(&name));
    if let Some(tool) = tool.filter(|tool| !tool.mirrors.is_empty()) {
        let arguments = serde_json::to_value(request.params.get("arguments")).unwrap_or_default();
        tool.mirrors
            .iter()
            .try_for_each(|mirror| check_mirror(headers, mirror, &arguments))?;
    }
    Ok(())
}

fn check_mirror(
    headers: &HeaderMap,
    Mirror { header, path }: &Mirror,
    arguments: &Value,
) -> Result<(), CallError> {
    let given = decoded(headers, header)?;
    // Reject an object sent as a string: it would be unquoted later, bypassing this check.
    let value = path.iter().try_fold(arguments, |within, key| {
        (!within.is_string()).then(|| &within[key])
    });
    let in_body = match value.ok_or_else(|| {
        mismatch(
            header,
            "cannot be checked against an object that is sent as a string",
        )
    })? {
        Value::Number(number)
            if number
                .as_f64()
                .is_none_or(|number| number.abs() > MAX_SAFE_INTEGER) =>
        {
            return Err(mismatch(
                header,
                "is past the integers that a header may hold",
            ));
        }
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        // Compare as numbers, so that `42.0` equals `42`.
        Value::Number(number)
            if number.as_f64() == given.as_deref().and_then(|given| given.parse().ok()) =>
        {
            return Ok(());
        }
        other => Some(other.to_string()),
    };
    expect(header, given.as_deref(), in_body.as_deref())
}

fn expect(name: &str, given: Option<&str>, in_body: Option<&str>) -> Result<(), CallError> {
    match given {
        _ if given == in_body => Ok(()),
        None => Err(mismatch(name, "is missing")),
        Some(_) => Err(mismatch(name, "does not match the body")),
    }
}

pub fn single<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, CallError> {
    let mut values = headers.get_all(name).iter();
    match (values.next(), values.next()) {
        (Some(_), Some(_)) => Err(mismatch(name, "is given twice")),
        (value, _) => value
            .map(|value| value.to_str().map_err(|_| mismatch(name, "is not ASCII")))
            .transpose(),
    }
}

/// Returns a header's value, decoding the `=?base64?...?=` form used for non-ASCII text.
fn decoded<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<Cow<'a, str>>, CallError> {
    let value = single(headers, name)?;
    let Some(encoded) = value.and_then(|value| value.strip_prefix("=?base64?")?.strip_suffix("?="))
    else {
        return Ok(value.map(Cow::Borrowed));
    };
    let text = BASE64_STANDARD
        .decode(encoded)
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok());
    Ok(Some(
        text.ok_or_else(|| mismatch(name, "is not UTF-8 in base64"))?
            .into(),
    ))
}

fn mismatch(name: &str, fault: &str) -> CallError {
    ErrorKind::HeaderMismatch.refused(format!("Header mismatch: {name} {fault}"))
}
