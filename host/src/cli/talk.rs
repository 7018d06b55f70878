//! `zmcp list`, `call`, `repl` and `chat`.

use std::{collections::HashSet, process::ExitCode};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use serde_json::{Map, Value, json};
use zmcp_client::{
    chat::{self, Provider},
    repl,
    terminal::{self, print_json, print_line, safe},
};
use zmcp_protocol::schema::check_exact;

use super::connect::{InputMode, Server};

#[derive(Args)]
pub struct List {
    /// Print {"tools": [...], "prompts": [...], "resources": [...], "skills": [...]}
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: Server,
}

#[derive(Args)]
pub struct Call {
    /// The tool's name
    tool: String,
    /// Its arguments, each typed by the tool's schema
    #[arg(value_name = "KEY=VALUE")]
    assignments: Vec<String>,
    /// Its arguments as a JSON object. A KEY=VALUE overrides it
    #[arg(long, value_name = "JSON")]
    args: Option<String>,
    /// Print the MCP result object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: Server,
}

#[derive(Args)]
pub struct Chat {
    /// Ask one question, and exit
    #[arg(long, value_name = "TEXT")]
    ask: Option<String>,
    /// The Ollama model. OLLAMA_HOST says where Ollama is
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    #[arg(long, value_enum, default_value = "auto")]
    provider: Provider,
    /// Run tools that are not marked read-only without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    server: Server,
}

pub fn list(List { json, server }: List) -> Result<ExitCode> {
    server.run(InputMode::OneShot, async |session| {
        let client = session.client;
        let (tools, prompts, mut resources, skills) =
            tokio::try_join!(client.tools(), client.prompts(), client.resources(), client.skills())?;
        if json {
            print_json(&json!({ "tools": tools, "prompts": prompts, "resources": resources, "skills": skills }))?;
        } else {
            // A skill's line stands for its files.
            let files = skills.iter().flat_map(|skill| skill["resources"].as_array()).flatten();
            let files: HashSet<&Value> = files.map(|file| &file["uri"]).collect();
            resources.retain(|resource| !files.contains(&resource["uri"]));
            let resources = [resources, client.templates().await?].concat();
            terminal::print_tools(&tools)?;
            terminal::print_prompts(&prompts)?;
            terminal::print_resources(&resources)?;
            terminal::print_skills(&skills)?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

pub fn call(
    Call {
        tool,
        assignments,
        args,
        json,
        mut server,
    }: Call,
) -> Result<ExitCode> {
    let given = args.as_deref().unwrap_or("{}");
    let mut arguments: Map<String, Value> =
        serde_json::from_str(given).context("--args is not a JSON object")?;
    check_exact(given).map_err(|reason| anyhow!(reason))?;
    server.tool = Some(tool.clone());
    server.run(InputMode::OneShot, async |session| {
        let tools = session.client.tools().await?;
        arguments.extend(terminal::parse_assignments(
            &assignments,
            &terminal::find("tool", &tool, &tools)?["inputSchema"],
        )?);
        let exact = session
            .wait(session.client.call_exactly(&tool, &arguments))
            .await?;
        let result: Value = serde_json::from_str(exact.get())?;
        let has_failed = result["isError"] == true;
        match (json, has_failed) {
            // Parsing has rounded a number, so the text is printed as it came.
            (true, _) if check_exact(exact.get()).is_err() => print_json(&exact)?,
            (true, _) => print_json(&result)?,
            (false, false) => print_line(safe(&terminal::text_of_result(&result)))?,
            (false, true) => terminal::print_to_stderr(&terminal::text_of_result(&result)),
        }
        Ok(if has_failed {
            ExitCode::FAILURE
        } else {
            ExitCode::SUCCESS
        })
    })
}

pub fn repl(server: Server) -> Result<ExitCode> {
    server.run(InputMode::Interactive("repl"), async |session| {
        repl::run(session).await.map(|()| ExitCode::SUCCESS)
    })
}

pub fn chat(
    Chat {
        ask,
        model,
        provider,
        yes,
        server,
    }: Chat,
) -> Result<ExitCode> {
    let mode = if ask.is_some() {
        InputMode::OneShot
    } else {
        InputMode::Interactive("chat")
    };
    let options = chat::Options {
        ask,
        model,
        provider,
        runs_any_tool: yes,
    };
    server.run(mode, async |session| {
        chat::run(session, options)
            .await
            .map(|()| ExitCode::SUCCESS)
    })
}
