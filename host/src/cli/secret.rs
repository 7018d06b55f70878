//! `zmcp secret set`, `remove` and `list`.

use std::{
    env,
    io::{self, IsTerminal},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Subcommand;
use zmcp_client::terminal;
use zmcp_common::{os, secrets::SHORTEST_SECRET, text};
use zmcp_config::{Places, SecretStore};

use super::say;

/// Half of what Linux allows for one environment variable.
const MAX_VALUE: usize = 64 << 10;

#[derive(Subcommand)]
pub enum Secret {
    /// Store a value, which is read from stdin or from a hidden prompt
    Set {
        /// The name of the variable that it stands in for, such as GITHUB_TOKEN
        name: String,
        // Without this, clap would print a value that was given here in its error.
        #[arg(hide = true, allow_hyphen_values = true)]
        misplaced_value: Vec<String>,
    },
    /// Delete a stored value
    Remove { name: String },
    /// Print the names of the stored values
    List,
}

pub fn run(command: Secret) -> Result<ExitCode> {
    let store = Places::find()?.secrets;
    match command {
        Secret::Set {
            name,
            misplaced_value,
        } => {
            ensure!(
                misplaced_value.is_empty() && !name.contains('='),
                "give only the name, and type or pipe in the value; other users and your shell's history can see a command line"
            );
            set(&store, &name)?;
        }
        Secret::Remove { name } => {
            check_name(&name)?;
            ensure!(
                store.read()?.0.contains_key(&name),
                "there is no stored secret named {name}"
            );
            store.change(|secrets| secrets.0.remove(&name))?;
            say(format!("Removed {name}."))?;
        }
        Secret::List => store.read()?.0.keys().try_for_each(say)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn set(store: &SecretStore, name: &str) -> Result<()> {
    check_name(name)?;
    let value = read_value(name)?;
    if value.len() < SHORTEST_SECRET {
        terminal::print_to_stderr(&format!(
            "warning: a value of fewer than {SHORTEST_SECRET} characters cannot be hidden in results or in the log"
        ));
    }
    if env::var(name).is_ok_and(|own| !own.is_empty() && own != value) {
        terminal::print_to_stderr(&format!(
            "warning: {name} is also set in this shell, and a zmcp that is started from here uses that value"
        ));
    }
    let earlier = store.change(|secrets| secrets.0.insert(name.to_owned(), value))?;
    let verb = earlier.map_or("Stored", |_| "Replaced");
    Ok(say(format!("{verb} {name} in {}", store.file().display()))?)
}

/// The error does not quote the name, which may be a value that was pasted in its place.
pub fn check_name(name: &str) -> Result<()> {
    ensure!(
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
        "a secret is named like an environment variable: with letters, digits and `_`, and no digit first"
    );
    Ok(())
}

fn read_value(name: &str) -> Result<String> {
    let bytes = if io::stdin().is_terminal() {
        let typed = rpassword::prompt_password(format!("The value of {name} (hidden): "))?;
        // This also keeps the shell from running the other lines.
        ensure!(
            os::take_pending_input()?.trim_ascii().is_empty(),
            "the prompt takes one line; for a value with more, use `secret set {name} < FILE`"
        );
        text::read_at_most(typed.as_bytes(), MAX_VALUE)?
    } else {
        text::read_at_most(io::stdin(), MAX_VALUE)?
    };
    let bytes =
        bytes.with_context(|| format!("the value is larger than {} KiB", MAX_VALUE >> 10))?;
    let Some(value) = text::decode_lines(&bytes) else {
        bail!("cannot store the value: {}", text::NOT_TEXT);
    };
    // `echo`, editors and copying add white space, which no key begins or ends with.
    let value = value.trim();
    ensure!(!value.is_empty(), "the value is empty");
    Ok(value.to_owned())
}
