//! Builds `fixtures/probe.c`, which takes so little time that each test can give it a spec of its own.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use super::{Home, Ran, zmcp};

pub const PROBE: &str = include_str!("../../fixtures/probe.c");

impl Home {
    /// Writes the sources to `~/FOLDER`. The plugin is `probe` 1.0.0 with one tool, `probe`, unless `spec` says otherwise.
    pub fn c_project(&self, folder: &str, spec: Value) -> PathBuf {
        let mut whole = json!({ "name": "probe", "version": "1.0.0", "tools": [{ "name": "probe", "inputSchema": { "type": "object" } }] });
        whole
            .as_object_mut()
            .unwrap()
            .extend(spec.as_object().cloned().unwrap());
        let (folder, spec) = (self.in_user(folder), json!({ "spec": whole }).to_string());
        fs::create_dir_all(&folder).unwrap();
        for (file, text) in [
            ("probe.c", PROBE),
            ("zmcp_plugin.h", zmcp_plugin_api::__private::C_HEADER),
            ("spec.h", &format!("#define SPEC {}\n", json!(spec))),
        ] {
            fs::write(folder.join(file), text).unwrap();
        }
        folder
    }

    /// Compiles that plugin to `file`, without zmcp.
    pub fn c_library(&self, file: &Path, spec: Value) {
        let mut compiler = Command::new("cc");
        compiler.current_dir(self.c_project(".sources", spec));
        Ran::of(
            compiler.args(["-shared", "-fPIC", "-o", "built", "probe.c"]),
            "",
        )
        .output();
        fs::rename(self.in_user(".sources/built"), file).unwrap();
    }

    /// Runs zmcp in `~`, with the compilers and git in its `PATH`.
    pub fn run_in_shell(&self, arguments: &[&str], input: &str) -> Ran {
        let mut command = self.desktop_command(zmcp());
        command
            .current_dir(&self.user)
            .env("ZMCP_HOME", self.user.join("home"));
        Ran::of(
            command
                .env("PATH", std::env::var_os("PATH").unwrap())
                .args(arguments),
            input,
        )
    }
}
