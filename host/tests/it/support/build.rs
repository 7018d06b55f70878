//! Builds the plugins that the tests load.

use std::{
    env::{
        self,
        consts::{DLL_PREFIX, DLL_SUFFIX, EXE_SUFFIX},
    },
    fs,
    path::{self, Path, PathBuf},
    process::{Command, Output},
    sync::{LazyLock, Once},
};

use tempfile::TempDir;

use super::Home;

pub fn repository() -> &'static Path {
    // Under Wine, the path that was compiled in has no drive.
    static ROOT: LazyLock<PathBuf> =
        LazyLock::new(|| path::absolute(env!("CARGO_MANIFEST_DIR")).unwrap());
    ROOT.parent().unwrap()
}

fn target_dir() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

fn cargo(folder: &Path, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO"));
    // cargo sets these for a test. A build script that watches them would have its crate rebuilt.
    for (name, _) in env::vars().filter(|(name, _)| {
        name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") || name == "OUT_DIR"
    }) {
        command.env_remove(name);
    }
    command
        .current_dir(folder)
        .args(arguments)
        .env("CARGO_TARGET_DIR", target_dir())
        .output()
        .unwrap()
}

/// A folder with a copy of the build, for a user who cannot read this one or run cargo.
fn copied_build() -> Option<PathBuf> {
    env::var_os("ZMCP_TEST_BUILD").map(PathBuf::from)
}

fn build_dir() -> PathBuf {
    copied_build().unwrap_or_else(|| target_dir().join("debug"))
}

pub fn zmcp() -> PathBuf {
    copied_build().map_or(env!("CARGO_BIN_EXE_zmcp").into(), |build| {
        build.join(format!("zmcp{EXE_SUFFIX}"))
    })
}

pub fn built(name: &str) -> PathBuf {
    build_dir().join(library_file(name))
}

/// Such as `libNAME.so`.
pub fn library_file(name: &str) -> String {
    format!("{DLL_PREFIX}{name}{DLL_SUFFIX}")
}

/// `cargo test` builds the examples before it runs anything.
pub fn example(name: &str) -> PathBuf {
    build_dir()
        .join("examples")
        .join(format!("{name}{EXE_SUFFIX}"))
}

impl Home {
    /// Returns a command that runs zmcp as a plugin author's shell would, in `~`. For speed, its
    /// builds share one target folder and are not optimised.
    pub fn author_command(&self) -> Command {
        let (mut command, real_home) = (Command::new(zmcp()), env::home_dir().unwrap());
        for (variable, folder) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
            command.env(
                variable,
                env::var_os(variable).unwrap_or(real_home.join(folder).into()),
            );
        }
        for variable in ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"] {
            command.env_remove(variable);
        }
        command
            .current_dir(&self.user)
            .envs(self.own_variables())
            .env("ZMCP_HOME", self.user.join("home"))
            .env("CARGO_TARGET_DIR", target_dir().join("tmp/authors"))
            .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");
        command
    }
}

/// The compiled library of a plugin in this workspace.
pub fn library(name: &str) -> PathBuf {
    static BUILD: Once = Once::new();
    BUILD.call_once(|| {
        if copied_build().is_some() {
            return;
        }
        // Including the examples selects the same features as `cargo test --workspace`, so nothing
        // is built twice.
        let output = cargo(
            repository(),
            &["build", "--workspace", "--lib", "--examples"],
        );
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    });
    built(name)
}

pub fn plugin_manifest(name: &str) -> String {
    let api = repository().join("plugin-api");
    format!(
        "[package]\nname = '{name}'\nedition = '2024'\n[lib]\ncrate-type = ['cdylib']\n[dependencies.zmcp-plugin-api]\npath = {api:?}"
    )
}

/// A crate outside the workspace, as a plugin's author has it.
pub struct OutsideCrate(TempDir);

impl OutsideCrate {
    /// A `cdylib` that depends on this workspace's plugin API. `more` is appended to the manifest,
    /// directly after that dependency.
    pub fn plugin(name: &str, more: &str) -> Self {
        Self::new(&format!("{}\n{more}", plugin_manifest(name)))
    }

    pub fn new(manifest: &str) -> Self {
        let outside = Self(TempDir::new().unwrap());
        // With the workspace's profile and versions, the dependencies are already compiled.
        let profile = "[profile.dev]\nstrip = 'none'\npackage.'*'.debug = false";
        outside.write("Cargo.toml", &format!("{manifest}\n{profile}"));
        fs::copy(
            repository().join("Cargo.lock"),
            outside.0.path().join("Cargo.lock"),
        )
        .unwrap();
        outside
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, path: &str, source: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, source).unwrap();
    }

    pub fn cargo(&self, arguments: &[&str]) -> Output {
        cargo(self.0.path(), arguments)
    }

    /// Builds the crate, and asserts that there are no warnings.
    pub fn build(&self, options: &[&str]) {
        let output = self.cargo(&[&["build"], options].concat());
        let messages = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && !messages.contains("warning"),
            "{messages}"
        );
    }
}
