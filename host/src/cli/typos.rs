//! Recognizes a mistyped command, which would otherwise be taken for a resource folder.

use std::{ffi::OsStr, path::Path};

use clap::{CommandFactory, Subcommand};
use zmcp_config::own_command;

use super::arguments::{Arguments, Command};

/// What other tools call zmcp's commands.
const SYNONYMS: [(&str, &str); 11] = [
    ("create", "new"),
    ("delete", "remove"),
    ("doctor", "check"),
    ("init", "new"),
    ("ls", "list"),
    ("rm", "remove"),
    ("run", "serve"),
    ("start", "serve"),
    ("uninstall", "remove"),
    ("upgrade", "update"),
    ("version", "--version"),
];

/// Returns an error message if the first argument is a plain word that names neither a command nor a folder.
pub fn explain(first: &OsStr) -> Option<String> {
    let word = first.to_str().filter(|word| {
        word.starts_with(char::is_alphabetic)
            && word.chars().all(|c| c.is_alphanumeric() || c == '-')
    })?;
    // Every start comes through here, and this test does not build the whole command line.
    if Command::has_subcommand(word) || Path::new(word).exists() {
        return None;
    }
    let mut all = Arguments::command();
    all.build();
    let commands = Vec::from_iter(all.get_subcommands().map(|command| command.get_name()));
    // clap adds `help` when it builds.
    if commands.contains(&word) {
        return None;
    }
    let typed = word.to_lowercase();
    let distance = |name: &&str| strsim::osa_distance(name, &typed);
    let synonym = SYNONYMS
        .iter()
        .find_map(|&(other, own)| (other == typed).then_some(own));
    let nearest = commands
        .iter()
        .copied()
        .min_by_key(distance)
        .filter(|name| 3 * distance(name) <= name.len().max(typed.len()));
    let longer = commands
        .iter()
        .copied()
        .find(|name| typed.len() > 2 && name.starts_with(&typed));
    let advice = match synonym.or(nearest).or(longer) {
        Some(command) => format!("did you mean `{} {command}`?", own_command()),
        None => format!("`{} --help` lists the commands", own_command()),
    };
    Some(format!(
        "`{word}` is neither a command nor a folder; {advice}"
    ))
}
