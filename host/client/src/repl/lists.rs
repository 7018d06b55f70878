//! The REPL's copy of the server's tools, prompts and resources, kept up to date.

use anyhow::Result;
use serde_json::Value;
use zmcp_protocol::schema::Parameter;

use crate::{
    InteractiveClient,
    terminal::{name_of, one_line},
};

const COMMANDS: [&str; 8] = [
    "call",
    "help",
    "prompt",
    "prompts",
    "quit",
    "read",
    "resources",
    "tools",
];

pub struct Lists {
    pub tools: Vec<Value>,
    pub prompts: Vec<Value>,
    /// The resources, followed by the resource templates.
    pub resources: Vec<Value>,
}

impl Lists {
    pub async fn fetch(client: &InteractiveClient) -> Result<Self> {
        let (tools, prompts, resources, templates) = tokio::try_join!(
            client.tools(),
            client.prompts(),
            client.resources(),
            client.templates()
        )?;
        Ok(Self {
            tools,
            prompts,
            resources: [resources, templates].concat(),
        })
    }

    /// Refetches the lists if they have changed. Returns a message for each added or removed tool.
    pub async fn refresh(&mut self, client: &InteractiveClient) -> Result<Vec<String>> {
        if !client.take_change() {
            return Ok(Vec::new());
        }
        let earlier = std::mem::replace(self, Self::fetch(client).await?);
        let only_in = |these: &[Value], those: &[Value], verb: &str| -> Vec<String> {
            let names = these
                .iter()
                .map(name_of)
                .filter(|name| those.iter().all(|other| name_of(other) != *name));
            names
                .map(|name| format!("The tool `{}` was {verb}.", one_line(name)))
                .collect()
        };
        Ok([
            only_in(&self.tools, &earlier.tools, "added"),
            only_in(&earlier.tools, &self.tools, "removed"),
        ]
        .concat())
    }

    pub fn completions(&self) -> Vec<String> {
        let mut lines: Vec<String> = COMMANDS.map(str::to_owned).into();
        for tool in &self.tools {
            let name = name_of(tool);
            lines.extend([name.to_owned(), format!("call {name}")]);
            lines.extend(
                Parameter::all_of(&tool["inputSchema"])
                    .iter()
                    .map(|parameter| format!("{name} {}=", parameter.name)),
            );
        }
        lines.extend(
            self.prompts
                .iter()
                .map(|prompt| format!("prompt {}", name_of(prompt))),
        );
        lines.extend(
            self.resources
                .iter()
                .filter_map(|resource| Some(format!("read {}", resource["uri"].as_str()?))),
        );
        lines.iter().map(|line| one_line(line)).collect()
    }
}
