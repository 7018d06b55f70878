//! `zmcp install`.

use std::{env, ffi::OsString, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use zmcp_client::terminal;
use zmcp_common::text::excerpt;
use zmcp_config::Config;

use super::{arguments::Sources, block_on, say, say_home, trial::Trial};
use crate::install::{ConfigFile, McpClient, SaveOutcome, ServerEntry};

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
    let file = zmcp_config::absolute(
        &file
            .or_else(|| client.user_file())
            .context("cannot find the client's folder; give --file")?,
    )?;
    // Prefer the launcher script, which still works after `cargo clean` has deleted the binary.
    let program =
        env::var_os("ZMCP_LAUNCHER").map_or_else(|| env::current_exe().map(OsString::from), Ok)?;
    let (program, home_text) = (text(program)?, text(home.clone().into())?);
    if print {
        terminal::print_to_stderr(&format!(
            "Home: {}\nThis belongs in {}:",
            home.display(),
            file.display()
        ));
        let mut earlier = ConfigFile::read(&file, client)
            .ok()
            .and_then(|file| file.entry());
        if let Some(earlier) = &mut earlier {
            terminal::print_to_stderr(
                "Keep the other variables and settings of the entry that is there, which are not shown.",
            );
            // They may hold keys.
            earlier.env.clear();
        }
        let entry = ServerEntry::new(program, arguments, home_text, earlier);
        terminal::print_line(ConfigFile::with_only(&entry, client)?.trim_end())?;
        return Ok(ExitCode::SUCCESS);
    }

    say_home(&home)?;
    if client.overwrites_edits {
        say(format!(
            "Quit {client} before you install: while it runs, it can write its old config over this one."
        ))?;
    }
    let make = |earlier| {
        ServerEntry::new(
            program.clone(),
            arguments.clone(),
            home_text.clone(),
            earlier,
        )
    };
    let update = ConfigFile::update(&file, client, make)
        .with_context(|| format!("{} was left as it is", file.display()))?;
    let file = file.display();
    say(match update.saved {
        SaveOutcome::Unchanged => format!("{file} has the entry already."),
        SaveOutcome::Created => format!("Created {file}"),
        SaveOutcome::Updated { backup } => {
            let kept = backup.map(|backup| format!("; the old file is {}", backup.display()));
            format!("Updated {file}{}", kept.unwrap_or_default())
        }
    })?;
    if let Some(loss) = update.loss {
        say(format!("The new entry replaces {loss}."))?;
    }
    if let Some(setting) = update.disabling_setting {
        bail!(
            "the entry is in place, but {client} will not start it while its {setting} in {file}"
        );
    }
    let trial = block_on(
        tokio::runtime::Builder::new_current_thread(),
        Trial::of(&update.entry),
    )
    .context(
        "the entry is in place, but does not work when it is started as the client starts it",
    )?;
    if trial.lacking.is_empty() && trial.variables.is_empty() {
        let next_step = match client.overwrites_edits {
            true => format!(
                "Start {client} to use them. If it was still running, quit it and run this command again first."
            ),
            false => format!("Restart {client} to use them."),
        };
        say(format!(
            "The entry works. Tools: {}. {next_step}",
            trial.tools
        ))?;
        return Ok(ExitCode::SUCCESS);
    }
    say(format!(
        "The entry is in place, but the client starts zmcp without your shell's environment. Tools: {}.",
        trial.tools
    ))?;
    for (kind, names) in &trial.lacking {
        say(format!(
            "It will lack these {kind}: {}",
            excerpt(&names.join(", "), 1000)
        ))?;
    }
    trial
        .warnings
        .iter()
        .try_for_each(|warning| say(format!("  {warning}")))?;
    if trial.variables.is_empty() {
        say(format!(
            "If it needs a variable such as PATH, add that to the entry's environment in {file}."
        ))?;
    } else {
        say(format!(
            "It will lack these variables, which zmcp uses here: {}. Store each key with `{} secret set NAME`, and add the others to the entry's environment in {file}.",
            trial.variables.join(", "),
            zmcp_config::own_command()
        ))?;
    }
    Ok(ExitCode::FAILURE)
}

fn text(path: OsString) -> Result<String> {
    path.into_string().map_err(|path| {
        anyhow!(
            "a client's config cannot hold {}, which is not Unicode",
            path.display()
        )
    })
}
