//! Finds the machine's interpreter for a language.

use std::{
    env::{self, consts::EXE_SUFFIX},
    fs::{self, File},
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
        let inherited_path = env::var_os("PATH").unwrap_or_default();
        // Drop the folders that cannot be read. The sandbox blocks the ones in the user's home,
        // such as pyenv's and nvm's.
        let path: Vec<PathBuf> = env::split_paths(&inherited_path)
            .filter(|folder| folder.is_absolute() && fs::read_dir(folder).is_ok())
            .collect();
        let mut candidates = names.iter().flat_map(|name| {
            path.iter()
                .map(move |folder| folder.join(format!("{name}{EXE_SUFFIX}")))
        });
        let program = candidates.find(|program| File::open(program).is_ok()).with_context(|| {
            format!("There is no `{}` in {path:?}. Install it, or add the folder that it is installed in to this plugin's `read` in zmcp.toml.", names[0])
        })?;
        let mut command = Command::new(program);
        command
            .current_dir(folder)
            .env("PATH", env::join_paths(path)?)
            .env("HOME", folder)
            .env("TMPDIR", folder)
            .env("PYTHONPATH", folder);
        // Node fails to start if it is denied access to OpenSSL's default config, so set
        // `OPENSSL_CONF`.
        command.envs([
            ("LANG", "C.UTF-8"),
            ("PYTHONUTF8", "1"),
            ("PYTHONUNBUFFERED", "1"),
            ("OPENSSL_CONF", "/dev/null"),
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
