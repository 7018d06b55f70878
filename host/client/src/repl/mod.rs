//! `zmcp repl`: calls tools interactively, prompting for each argument.

mod lists;

use std::{io, pin::pin};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use self::lists::Lists;
use crate::{
    Event,
    terminal::{self, InputLine, Session, dim, find, name_of, one_line, print_line, safe},
};

const HELP: &str = "\
TOOL [KEY=VALUE...]           call a tool, and be asked for its arguments
call TOOL [KEY=VALUE...]      the same, for a tool that is named like a command
tools, prompts, resources     list them
prompt NAME [KEY=VALUE...]    fetch a prompt
read URI                      read a resource, by its URI or its name
quit                          or Ctrl-D. Ctrl-C cancels a call";

struct Repl<'a> {
    session: &'a Session<'a>,
    lists: Lists,
}

pub async fn run(session: &Session<'_>) -> Result<()> {
    session.client.follow_lists().await;
    let server = session.client.server();
    print_line(terminal::bold(&one_line(&format!(
        "{} {} (MCP {})",
        server.name, server.version, server.revision
    ))))?;
    let mut repl = Repl {
        session,
        lists: Lists::fetch(session.client).await?,
    };
    terminal::print_tools(&repl.lists.tools)?;
    print_line(dim("Type a tool's name, or `help`."))?;
    loop {
        let line = match repl.next_line().await? {
            InputLine::Text(line) if ["quit", "exit"].contains(&line.trim()) => return Ok(()),
            InputLine::Text(line) => line,
            InputLine::Interrupted => continue,
            InputLine::End => return Ok(()),
        };
        match repl.execute(&line).await {
            Err(error) if error.is::<io::Error>() || session.client.is_closed() => {
                return Err(error);
            }
            Err(error) => print_line(format!("error: {}", safe(&format!("{error:#}"))))?,
            Ok(()) => {}
        }
    }
}

impl Repl<'_> {
    /// Reads a command, updating the completions while it waits. Changes to the tools are announced
    /// before or after the read, so that they do not disturb the line being edited.
    async fn next_line(&mut self) -> Result<InputLine> {
        let Session { client, input, .. } = self.session;
        let mut notices = self.lists.refresh(client).await?;
        notices
            .drain(..)
            .try_for_each(|line| print_line(dim(&line)))?;
        let mut reading = pin!(input.command("> "));
        let line = loop {
            input.set_completions(self.lists.completions());
            tokio::select! {
                line = &mut reading => break line?,
                Some(Event::Report(zmcp_plugin_api::wire::Event::ListsChanged)) = client.next_event() => {
                    notices.extend(self.lists.refresh(client).await.unwrap_or_default());
                }
            }
        };
        notices.iter().try_for_each(|line| print_line(dim(line)))?;
        Ok(line)
    }

    async fn execute(&self, line: &str) -> Result<()> {
        let words = shlex::split(line).context("a quote is not closed")?;
        let Lists {
            tools,
            prompts,
            resources,
        } = &self.lists;
        match words
            .iter()
            .map(String::as_str)
            .collect::<Vec<_>>()
            .as_slice()
        {
            [] => {}
            ["help" | "?"] => print_line(HELP)?,
            ["tools"] => terminal::print_tools(tools)?,
            ["prompts"] => terminal::print_prompts(prompts)?,
            ["resources"] => terminal::print_resources(resources)?,
            ["prompt", name, ..] if !name.contains('=') => {
                self.fetch_prompt(find("prompt", name, prompts)?, &words[2..])
                    .await?
            }
            ["read", name, ..] if !name.contains('=') || name.contains(':') => {
                self.read(&words[1..].join(" ")).await?
            }
            ["call", name, ..] if !name.contains('=') => {
                self.call(find("tool", name, tools)?, &words[2..]).await?
            }
            [name, ..] => self.call(find("tool", name, tools)?, &words[1..]).await?,
        }
        Ok(())
    }

    async fn call(&self, tool: &Value, assignments: &[String]) -> Result<()> {
        let arguments = self.arguments(&tool["inputSchema"], assignments).await?;
        let result = self
            .session
            .wait(self.session.client.call(name_of(tool), &arguments))
            .await?;
        let label = if result["isError"] == true {
            "error: "
        } else {
            ""
        };
        Ok(print_line(format!(
            "{label}{}",
            safe(&terminal::text_of_result(&result))
        ))?)
    }

    async fn fetch_prompt(&self, prompt: &Value, assignments: &[String]) -> Result<()> {
        let declared = || prompt["arguments"].as_array().into_iter().flatten();
        let properties: Value = declared().map(|each| (name_of(each), json!({ "type": "string", "description": each["description"].as_str().unwrap_or_default() }))).collect();
        let required: Vec<&str> = declared()
            .filter(|each| each["required"] == true)
            .map(name_of)
            .collect();
        let arguments = self
            .arguments(
                &json!({ "properties": properties, "required": required }),
                assignments,
            )
            .await?;
        let result = self
            .session
            .wait(self.session.client.prompt(name_of(prompt), &arguments))
            .await?;
        Ok(print_line(safe(&terminal::text_of_messages(&result)))?)
    }

    async fn read(&self, wanted: &str) -> Result<()> {
        let named = self
            .lists
            .resources
            .iter()
            .find(|resource| name_of(resource) == wanted);
        let uri = named
            .and_then(|resource| resource["uri"].as_str())
            .unwrap_or(wanted);
        let result = self.session.wait(self.session.client.read(uri)).await?;
        Ok(print_line(safe(&terminal::text_of_contents(&result)))?)
    }

    async fn arguments(
        &self,
        schema: &Value,
        assignments: &[String],
    ) -> Result<Map<String, Value>> {
        terminal::ask_for_arguments(
            &self.session.input,
            schema,
            terminal::parse_assignments(assignments, schema)?,
        )
        .await
    }
}
