//! A temporary home for zmcp, inside a temporary home for its user.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use super::{Client, LATEST, library, zmcp};

/// The system's folder for applications' settings, within the user's home.
pub const SETTINGS: &str = if cfg!(windows) {
    "AppData/Roaming"
} else if cfg!(target_os = "macos") {
    "Library/Application Support"
} else {
    ".config"
};

pub struct Home {
    /// What `~` stands for.
    pub user: PathBuf,
    _folder: TempDir,
}

impl Home {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let home = Self {
            user: folder.path().canonicalize().unwrap(),
            _folder: folder,
        };
        for name in ["plugins", "prompts", "resources"] {
            fs::create_dir_all(home.path(name)).unwrap();
        }
        home
    }

    pub fn with(plugins: &[&str]) -> Self {
        let home = Self::new();
        plugins.iter().for_each(|name| home.drop_in(&library(name)));
        home
    }

    pub fn drop_in(&self, library: &Path) {
        fs::copy(
            library,
            self.path("plugins").join(library.file_name().unwrap()),
        )
        .unwrap();
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.user.join("home").join(relative)
    }

    pub fn uri(&self, relative: &str) -> String {
        format!("file://{}", self.path(relative).display())
    }

    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    /// Runs `program` as a desktop client does: in `/`, with next to no environment.
    pub fn desktop_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir("/")
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", &self.user);
        command
    }

    pub fn command(&self) -> Command {
        let mut command = self.desktop_command(zmcp());
        command.env("ZMCP_HOME", self.user.join("home"));
        command
    }

    /// zmcp in a user and mount namespace of its own, after `setup` has run there. Returns `None`
    /// if the system allows no such namespace.
    #[cfg(target_os = "linux")]
    pub fn command_in_namespace(&self, setup: &str) -> Option<Command> {
        let tried = Command::new("unshare").args(["-Urm", "true"]).status();
        if !tried.is_ok_and(|status| status.success()) {
            eprintln!("skipped: this system does not allow user namespaces");
            return None;
        }
        let mut command = self.desktop_command("unshare");
        command
            .args([
                "-Urm",
                "sh",
                "-c",
                &format!("{setup} && exec \"$0\" \"$@\""),
            ])
            .arg(zmcp())
            .env("ZMCP_HOME", self.path(""));
        Some(command)
    }

    pub fn serve(&self) -> Client {
        self.serve_in(LATEST)
    }

    pub fn serve_in(&self, revision: &'static str) -> Client {
        Client::start(&mut self.command(), revision)
    }

    /// The message with which zmcp refuses to start.
    #[track_caller]
    pub fn refusal(&self, arguments: &[&str]) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.stdout, "");
        ran.error()
    }
}
