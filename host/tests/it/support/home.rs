//! A temporary home for zmcp, inside a temporary home for its user.

use std::{
    ffi::OsStr,
    fs,
    path::{MAIN_SEPARATOR_STR, Path, PathBuf},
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

/// zmcp's data folder and its cache folder, likewise.
pub const DATA: &str = if cfg!(windows) {
    "AppData/Roaming/zmcp/data"
} else if cfg!(target_os = "macos") {
    "Library/Application Support/zmcp"
} else {
    ".local/share/zmcp"
};
pub const CACHE: &str = if cfg!(windows) {
    "AppData/Local/zmcp/cache"
} else if cfg!(target_os = "macos") {
    "Library/Caches/zmcp"
} else {
    ".cache/zmcp"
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
            user: zmcp_common::os::real_path(folder.path()),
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
        self.user
            .join("home")
            .join(relative.replace('/', MAIN_SEPARATOR_STR))
    }

    /// A path within `~`, with the system's own separators.
    pub fn in_user(&self, relative: &str) -> PathBuf {
        self.user.join(relative.replace('/', MAIN_SEPARATOR_STR))
    }

    pub fn uri(&self, relative: &str) -> String {
        let path = self.path(relative).display().to_string();
        let path = path.replace(MAIN_SEPARATOR_STR, "/");
        format!("file:///{}", path.strip_prefix('/').unwrap_or(&path))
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
            .envs(zmcp_sandbox::desktop_environment())
            .envs(self.own_variables());
        command
    }

    /// The variables that make this the user's home.
    pub fn own_variables(&self) -> Vec<(&'static str, PathBuf)> {
        match cfg!(windows) {
            true => vec![
                ("USERPROFILE", self.user.clone()),
                ("APPDATA", self.in_user("AppData/Roaming")),
                ("LOCALAPPDATA", self.in_user("AppData/Local")),
            ],
            false => vec![("HOME", self.user.clone())],
        }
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
