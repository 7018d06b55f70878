//! `zmcp install`.

use std::{env, ffi::OsString, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use serde_json::json;

use super::{arguments::Sources, block_on, say, say_home};
use crate::{
    client::{Client, Options, Patience, Target},
    config::{self, Config},
    install::{ConfigFile, Entry, McpClient, NAME},
    terminal,
};

/// About what a desktop client allows.
const START_TIME: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Install {
    client: McpClient,
    /// The client's config file, in place of the one for all your projects
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// Only show the entry
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(
    Install {
        client,
        file,
        print,
        sources,
    }: Install,
) -> Result<ExitCode> {
    let arguments = sources
        .is_any()
        .then(|| sources.to_arguments()?.into_iter().map(text).collect())
        .transpose()?;
    let home = Config::load(&sources.into_overrides())?.places.home;
    let file = config::absolute(
        &file
            .or_else(|| client.user_file())
            .context("cannot find the client's folder; give --file")?,
    )?;
    // The script goes on working after `cargo clean`, and the binary's path would not.
    let program =
        env::var_os("ZMCP_LAUNCHER").map_or_else(|| env::current_exe().map(OsString::from), Ok)?;
    let (program, home_text) = (text(program)?, text(home.clone().into())?);
    if print {
        terminal::remark(&format!(
            "Home: {}\nThis belongs in {}:",
            home.display(),
            file.display()
        ));
        terminal::print_json(
            &json!({ client.key(): { NAME: Entry::new(program, arguments, home_text, None).to_json(client) } }),
        )?;
        return Ok(ExitCode::SUCCESS);
    }

    say_home(&home)?;
    let untouched = || format!("{} was left as it is", file.display());
    let config_file = ConfigFile::read(&file, client).with_context(untouched)?;
    let entry = Entry::new(program, arguments, home_text, config_file.entry());
    config_file.set(&entry).with_context(untouched)?;
    match config_file.save().with_context(untouched)? {
        None => say(format!("{} has the entry already.", file.display()))?,
        Some(None) => say(format!("Created {}", file.display()))?,
        Some(Some(backup)) => say(format!(
            "Updated {}; the old file is {}",
            file.display(),
            backup.display()
        ))?,
    }
    let tools = block_on(
        tokio::runtime::Builder::new_current_thread(),
        count_tools(&entry),
    );
    let tools = tools.context(
        "the entry is in place, but does not work when it is started as the client starts it",
    )?;
    say(format!(
        "The entry works. Tools: {tools}. Restart the client to use them."
    ))?;
    Ok(ExitCode::SUCCESS)
}

/// Starts the entry as a desktop client does: in `/`, and without the shell's environment.
async fn count_tools(entry: &Entry) -> Result<usize> {
    let own = entry
        .env
        .iter()
        .map(|(name, value)| (name.into(), value.into()));
    let env = crate::sys::desktop_environment().into_iter().chain(own);
    let target = Target::Bare {
        command: entry.command().into_iter().map(OsString::from).collect(),
        env: env.collect(),
        folder: "/".into(),
    };
    let client = Client::connect(
        &target,
        Options::new(Patience {
            time: START_TIME,
            setting: None,
        }),
    )
    .await?;
    let tools = client.tools().await;
    client.close().await;
    Ok(tools?.len())
}

fn text(path: OsString) -> Result<String> {
    path.into_string().map_err(|path| {
        anyhow!(
            "a client's config cannot hold {}, which is not Unicode",
            path.display()
        )
    })
}
