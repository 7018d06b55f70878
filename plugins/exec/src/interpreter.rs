//! Finds the machine's interpreter for a language.

use std::{
    env::{self, consts::EXE_SUFFIX},
    fs::File,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Python,
    JavaScript,
    Shell,
}

impl Language {
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Python => "main.py",
            Self::JavaScript => "main.js",
            Self::Shell => "main.sh",
        }
    }

    /// Converts CRLF to LF in shell code, because a shell treats a carriage return as part of a
    /// word.
    pub fn normalize_line_endings(self, code: String) -> String {
        if matches!(self, Self::Shell) {
            code.replace("\r\n", "\n")
        } else {
            code
        }
    }

    pub fn command(self, folder: &Path) -> Result<Command> {
        let names: &[&str] = match self {
            Self::Python => &["python3", "python"],
            Self::JavaScript => &["node", "nodejs"],
            Self::Shell => &["bash", "sh"],
        };
        // The host has left out the folders that the sandbox blocks, such as pyenv's and nvm's.
        let path = env::var_os("PATH")
            .context("This plugin may not start programs. Remove `programs = false` from its table in zmcp.toml.")?;
        let path: Vec<PathBuf> = env::split_paths(&path).collect();
        let mut candidates = names.iter().flat_map(|name| {
            path.iter()
                .map(move |folder| folder.join(format!("{name}{EXE_SUFFIX}")))
        });
        let program = candidates.find(|program| File::open(program).is_ok()).with_context(|| {
            format!("There is no `{}` in {path:?}. Install it, or add the folder that it is installed in to this plugin's `read` in zmcp.toml.", names[0])
        })?;
        let mut command = Command::new(program);
        command.current_dir(folder).env("PYTHONPATH", folder);
        command.envs([
            ("LANG", "C.UTF-8"),
            ("PYTHONUTF8", "1"),
            ("PYTHONUNBUFFERED", "1"),
        ]);
        Ok(command)
    }
}

pub fn shell_exit_code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(-1)
}
