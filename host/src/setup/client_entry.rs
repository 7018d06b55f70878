//! Converts one server of a client's config into an upstream.

use std::{path::Path, sync::LazyLock};

use anyhow::{Context, Result, bail, ensure};
use regex::{Captures, Regex};
use serde_json::Value;
use toml_edit::Array;
use zmcp_protocol::schema::plain;

use super::{NewUpstream, Text, new_upstream::variable_name};
use crate::install::{McpClient, References};

/// The keys that only say how the client shows or approves a server's tools.
const CLIENTS_OWN: &str = "alwaysAllow autoApprove bundled description dev display_name gallery name required source \
    startup_timeout_sec timeout tool_timeout_sec trust version";

pub struct Converted {
    pub upstream: NewUpstream,
    /// The entry's keys that have no equivalent.
    pub left_out: Vec<String>,
}

/// Whether an entry is a part of the client, as Goose lists its own tools, and not an MCP server.
pub fn is_built_in(entry: &Value) -> bool {
    ["builtin", "platform"]
        .iter()
        .any(|kind| entry["type"] == *kind)
}

/// `project` is the folder that `${workspaceFolder}` stands for.
pub fn convert(
    name: String,
    entry: &Value,
    client: McpClient,
    project: &Path,
) -> Result<Converted> {
    let mut rest = entry.as_object().context("it is not an object")?.clone();
    rest.retain(|_, value| !value.is_null());
    ensure!(
        !entry[client.shape.program].is_object(),
        "its `command` is in an older form; start {client}, which updates it"
    );
    let mut take = |keys: &[&str]| {
        keys.iter()
            .filter_map(|key| rest.shift_remove(*key))
            .reduce(|first, _| first)
    };
    let text = |value: &Value| translate(&plain(value), client, project);
    let members = |object: Option<Value>| -> Vec<(String, Text)> {
        let given = object.iter().filter_map(Value::as_object).flatten();
        (given
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name.clone(), text(value))))
        .collect()
    };
    let words = |value: Option<Value>| {
        zmcp_protocol::schema::walk::one_or_many(&value.unwrap_or_default())
            .iter()
            .map(text)
            .collect::<Vec<_>>()
    };
    let mut upstream = NewUpstream {
        name,
        command: words(take(&[client.shape.program])),
        url: take(&["url", "serverUrl", "httpUrl", "uri"])
            .as_ref()
            .map(text),
        ..NewUpstream::default()
    };
    let (arguments, kind) = (words(take(&["args"])), take(&["type", "transportType"]));
    match (&upstream.url, &upstream.command[..]) {
        (None, []) => bail!("it has neither `command` nor `url`"),
        (Some(_), []) => {
            let options = take(&["requestInit"])
                .and_then(|mut options| Some(options.get_mut("headers")?.take()));
            upstream.headers = members(take(&["headers", "http_headers"]).or(options));
            let named = members(take(&["env_http_headers"])).into_iter();
            upstream
                .headers
                .extend(named.map(|(header, name)| (header, reference("", &name))));
            let token = words(take(&["bearer_token_env_var"])).into_iter();
            upstream.headers.extend(
                token.map(|name| ("Authorization".to_owned(), reference("Bearer ", &name))),
            );
            upstream.other.extend(
                kind.filter(|kind| kind == "sse")
                    .map(|_| ("transport", "sse".into())),
            );
        }
        (Some(_), _) => bail!("it has both `command` and `url`"),
        (None, command) => {
            // Cursor takes a whole command line.
            if let ([Text::Literal(line)], []) = (command, &arguments[..])
                && client.name == "cursor"
                && !Path::new(line).exists()
                && let Some(words @ [_, _, ..]) = shlex::split(line).as_deref()
            {
                upstream.command = words.iter().cloned().map(Text::Literal).collect();
            }
            upstream.command.extend(arguments);
            upstream.env = members(take(&["env", "environment", "envs"]));
            let passed_on = words(take(&["env_vars", "env_keys"])).into_iter();
            upstream
                .env
                .extend(passed_on.map(|name| (name.as_str().to_owned(), reference("", &name))));
            let written = take(&["cwd"]).map(|folder| text(&folder).as_str().to_owned());
            // A client runs a project's servers in that project, where their relative paths lead.
            let is_relative = |word: &Text| {
                let path = Path::new(word.as_str());
                path.is_relative() && !word.as_str().is_empty() && project.join(path).exists()
            };
            let folder =
                written.or_else(|| upstream.command.iter().any(is_relative).then(String::new));
            let folder = folder.map(|folder| match folder.starts_with(['~', '$']) {
                true => folder,
                false => project.join(folder).display().to_string(),
            });
            upstream
                .other
                .extend(folder.map(|folder| ("folder", folder.into())));
        }
    }
    if take(&["disabled"]).is_some_and(|flag| flag == true)
        | take(&["enabled"]).is_some_and(|flag| flag == false)
    {
        upstream.other.push(("enabled", false.into()));
    }
    // Codex has a table named `tools`, with approvals. Goose's empty list means every tool.
    let allowed = take(&["enabled_tools", "includeTools"])
        .or_else(|| take(&["tools"]).filter(Value::is_array))
        .or_else(|| take(&["available_tools"]).filter(|list| list[0].is_string()));
    if allowed.is_some() {
        let names = words(allowed);
        upstream.other.push((
            "expose",
            Array::from_iter(names.iter().map(Text::as_str)).into(),
        ));
    }
    let hidden = words(take(&["disabledTools", "disabled_tools", "excludeTools"]));
    if !hidden.is_empty() {
        upstream.other.push((
            "hide",
            Array::from_iter(hidden.iter().map(Text::as_str)).into(),
        ));
    }
    let is_needed = |key: &String| CLIENTS_OWN.split_whitespace().all(|own| own != key);
    Ok(Converted {
        upstream,
        left_out: rest
            .into_iter()
            .map(|(key, _)| key)
            .filter(is_needed)
            .collect(),
    })
}

fn reference(prefix: &str, variable: &Text) -> Text {
    Text::WithVariables(format!("{prefix}${{{}}}", variable.as_str()))
}

/// Rewrites a client's references to variables as zmcp's.
fn translate(text: &str, client: McpClient, project: &Path) -> Text {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"\$?\{(?<kind>env|input):(?<name>[\w.-]+)\}|\$\{(?<own>userHome|workspaceFolder|pathSeparator|/)\}|\$\{\w+(?::-[^}]*)?\}|\$(?<bare>[A-Za-z_]\w*)";
        Regex::new(pattern).expect("a valid pattern")
    });
    // It expands nothing, so such text is meant for the server.
    if client.references == References::None {
        return Text::Literal(text.to_owned());
    }
    let mut has_variables = false;
    let translated = REFERENCE.replace_all(text, |found: &Captures| {
        match found.name("own").map(|own| own.as_str()) {
            Some("userHome") => std::env::home_dir()
                .unwrap_or_default()
                .display()
                .to_string(),
            Some("workspaceFolder") => project.display().to_string(),
            Some(_) => std::path::MAIN_SEPARATOR_STR.to_owned(),
            None if found.name("bare").is_some() && client.references != References::AsInAShell => {
                found[0].to_owned()
            }
            None => {
                has_variables = true;
                match found.name("kind").map(|kind| kind.as_str()) {
                    None if found.name("bare").is_some() => format!("${{{}}}", &found["bare"]),
                    Some("input") => format!("${{{}}}", variable_name(&found["name"])),
                    Some(_) => format!("${{{}}}", &found["name"]),
                    None => found[0].to_owned(),
                }
            }
        }
    });
    match has_variables {
        true => Text::WithVariables(translated.into_owned()),
        false => Text::Literal(translated.into_owned()),
    }
}
