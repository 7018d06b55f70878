//! Runs the tool calls of a chat: asks for consent, limits their number, and shows each to the
//! user.

use anyhow::Result;
use serde_json::{Map, Value, json};
use zmcp_common::text::excerpt;
use zmcp_protocol::schema::{Parameter, plain};

use crate::terminal::{
    self, Interrupted, Session, dim, name_of, one_line, print_line, print_to_stderr,
};

const CALLS_IN_A_TURN: usize = 8;
/// The most characters of a result that the model receives, since a local model's context is small.
const LONGEST_RESULT: usize = 8000;
const LONGEST_SHOWN: usize = 300;
/// How many levels of a schema are expanded, since it may be recursive.
const DEPTH: usize = 4;

pub struct Toolbox<'a> {
    session: &'a Session<'a>,
    pub tools: Vec<Value>,
    runs_any_tool: bool,
    calls: usize,
}

impl<'a> Toolbox<'a> {
    pub async fn open(session: &'a Session<'a>, runs_any_tool: bool) -> Result<Self> {
        Ok(Self {
            session,
            tools: session.client.tools().await?,
            runs_any_tool,
            calls: 0,
        })
    }

    pub async fn refresh(&mut self) -> Result<()> {
        if self.session.client.take_change() {
            self.tools = self.session.client.tools().await?;
        }
        Ok(())
    }

    pub fn begin_turn(&mut self) {
        self.calls = 0;
    }

    pub fn has_calls_left(&self) -> bool {
        self.calls < CALLS_IN_A_TURN
    }

    /// Returns the model's task, followed by the server's instructions.
    pub fn system_prompt(&self) -> String {
        let instructions = self
            .session
            .client
            .server()
            .instructions
            .as_deref()
            .unwrap_or_default();
        format!(
            "You are a helpful assistant. Answer briefly, and base your answer on any tool results.\n{}",
            excerpt(instructions, 2000)
        )
    }

    /// Returns each tool's name, description and parameters, using only schema keywords that Ollama
    /// keeps.
    pub fn functions(&self) -> impl Iterator<Item = Value> {
        self.tools.iter().map(|tool| {
            let parameters = object(&Parameter::all_of(&tool["inputSchema"]), DEPTH);
            json!({ "name": name_of(tool), "description": tool["description"].as_str().unwrap_or_default(), "parameters": parameters })
        })
    }

    /// Calls a tool, and returns the text to give the model, even if the call was refused or
    /// failed.
    pub async fn call(&mut self, name: &str, arguments: &Map<String, Value>) -> Result<String> {
        if !self.has_calls_left() {
            return Ok("error: this question has had all its tool calls".to_owned());
        }
        self.calls += 1;
        let shown = format!(
            "{} {}",
            one_line(name),
            terminal::safe(&json!(arguments).to_string())
        );
        let text = match self.attempt(name, arguments, &shown).await {
            Ok(result) if result["isError"] == true => {
                format!("error: {}", terminal::text_of_result(&result))
            }
            Ok(result) => terminal::text_of_result(&result),
            Err(error)
                if error.is::<Interrupted>()
                    || error.is::<std::io::Error>()
                    || self.session.client.is_closed() =>
            {
                return Err(error);
            }
            Err(error) => format!("error: {error:#}"),
        };
        print_line(dim(&format!(
            "[tool] {shown} -> {}",
            one_line(&excerpt(&text, LONGEST_SHOWN))
        )))?;
        if !self.has_calls_left() {
            print_to_stderr(&format!(
                "That is the limit of {CALLS_IN_A_TURN} tool calls for one question."
            ));
        }
        Ok(text)
    }

    async fn attempt(
        &self,
        name: &str,
        arguments: &Map<String, Value>,
        shown: &str,
    ) -> Result<Value> {
        let is_read_only =
            terminal::find("tool", name, &self.tools)?["annotations"]["readOnlyHint"] == true;
        if !is_read_only
            && !self.runs_any_tool
            && !self
                .session
                .input
                .confirm(&format!("Run {shown}? It may change things. [y/N] "))
                .await?
        {
            anyhow::bail!("the user did not agree to this call (--yes agrees to all)");
        }
        self.session
            .wait(self.session.client.call(name, arguments))
            .await
    }
}

/// Truncates a result to the length that a model receives.
pub fn truncate_for_model(result: &str) -> String {
    match excerpt(result, LONGEST_RESULT) {
        whole if whole == result => result.to_owned(),
        start => format!("{start}\n[The result was longer, and is cut off here.]"),
    }
}

/// Reads a tool call's arguments. Models sometimes send them as a string of JSON, or omit them.
pub fn arguments_of(value: &Value) -> Map<String, Value> {
    value
        .as_object()
        .cloned()
        .or_else(|| serde_json::from_str(value.as_str()?).ok())
        .unwrap_or_default()
}

fn object(members: &[Parameter], depth: usize) -> Value {
    let properties: Value = members
        .iter()
        .map(|member| (member.name, flat(member, depth)))
        .collect();
    let required: Vec<&str> = members
        .iter()
        .filter(|member| member.is_required)
        .map(|member| member.name)
        .collect();
    json!({ "type": "object", "properties": properties, "required": required })
}

/// Ollama drops `$ref`, `oneOf` and `default`, so they are resolved or moved into the description.
fn flat(parameter: &Parameter, depth: usize) -> Value {
    let mut schema = match parameter.types().as_slice() {
        ["object"] if depth > 0 => object(&parameter.members(), depth - 1),
        ["array"] if depth > 0 => {
            json!({ "type": "array", "items": flat(&parameter.items(), depth - 1) })
        }
        [] => json!({}),
        [kind] => json!({ "type": kind }),
        kinds => json!({ "type": kinds }),
    };
    let default = parameter
        .keyword("default")
        .map(|default| format!(" Default: {}.", plain(default)));
    let description = format!("{}{}", parameter.description(), default.unwrap_or_default());
    if !description.is_empty() {
        schema["description"] = description.trim().into();
    }
    if !parameter.choices().is_empty() {
        schema["enum"] = json!(parameter.choices());
    }
    schema
}
