//! Runs a zmcp command to completion.

use std::{io::Write, path::PathBuf, process::Command};

use super::{Home, spawn_piped};

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Home {
    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.command().args(arguments), "")
    }

    /// Returns all that the command printed.
    #[track_caller]
    pub fn store_secret(&self, name: &str, input: &str) -> String {
        let ran = Ran::of(self.command().args(["secret", "set", name]), input);
        ran.stderr.clone() + &ran.output()
    }

    pub fn secret_store(&self) -> PathBuf {
        self.user.join(".local/share/zmcp/.secrets/secrets.json")
    }
}

impl Ran {
    pub fn of(command: &mut Command, input: &str) -> Self {
        let mut child = spawn_piped(command);
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.to_owned());
        std::thread::spawn(move || stdin.write_all(input.as_bytes()));
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// Asserts that the command succeeded, and returns its stdout.
    #[track_caller]
    pub fn output(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    /// Asserts that the command failed, and returns its stderr.
    #[track_caller]
    pub fn error(self) -> String {
        assert_eq!(self.code, Some(1), "{self:?}");
        self.stderr
    }
}

/// Whether this command works on the machine, outside any sandbox. CI installs them all.
pub fn machine_runs(command: &str) -> bool {
    let mut shell = Command::new("sh");
    shell.env("PATH", "/usr/bin:/bin").args(["-c", command]);
    let works = shell.output().unwrap().status.success();
    if !works {
        assert!(std::env::var_os("CI").is_none(), "CI needs `{command}`");
        eprintln!("skipped: `{command}` fails here");
    }
    works
}
