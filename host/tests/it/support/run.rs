//! Runs a zmcp command to completion.

use std::{io::Write, path::PathBuf, process::Command};

use super::{DATA, Home, spawn_piped};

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

    /// Runs `check`, asserts the number of problems, and returns its report. The count leaves out the
    /// problem that Windows has no sandbox for the home's plugins.
    #[track_caller]
    pub fn check_expecting(&self, problems: usize) -> String {
        let has_plugins = self.path("plugins").read_dir().unwrap().next().is_some();
        let problems = problems + usize::from(cfg!(windows) && has_plugins);
        let ran = self.run(&["check"]);
        let summary = match problems {
            0 => "No problems.".to_owned(),
            1 => "1 problem.".to_owned(),
            count => format!("{count} problems."),
        };
        assert_eq!(
            (ran.stdout.lines().last(), ran.code),
            (Some(&*summary), Some(i32::from(problems > 0))),
            "{ran:?}"
        );
        ran.stdout
    }

    /// Returns what `zmcp plugins --json` says, by name.
    #[track_caller]
    pub fn inventory(&self) -> serde_json::Value {
        let listed: serde_json::Value = self.run(&["plugins", "--json"]).output().parse().unwrap();
        let items = listed["plugins"].as_array().unwrap().iter();
        items
            .map(|item| (item["name"].as_str().unwrap(), item.clone()))
            .collect()
    }

    pub fn secret_store(&self) -> PathBuf {
        self.in_user(&format!("{DATA}/.secrets/secrets.json"))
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

/// Runs a command line in the system's shell, which finds programs where zmcp does.
pub fn machine_shell(command: &str) -> Command {
    let [program, option] = if cfg!(windows) {
        ["cmd", "/c"]
    } else {
        ["sh", "-c"]
    };
    let mut shell = Command::new(program);
    if cfg!(target_os = "macos") {
        shell.env("PATH", "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin");
    } else if cfg!(unix) {
        shell.env("PATH", "/usr/bin:/bin");
    }
    shell.args([option, command]);
    shell
}

/// Commits everything in a folder, in a new repository if it has none. Returns the commit.
pub fn commit_all(folder: &std::path::Path) -> String {
    let commit = "git init -q -b main && git add . && git -c user.name=test -c user.email=test@example.test commit -qm test && git rev-parse HEAD";
    Ran::of(machine_shell(commit).current_dir(folder), "")
        .output()
        .trim()
        .to_owned()
}

/// Whether this command works on the machine, outside any sandbox. CI installs them all.
pub fn machine_runs(command: &str) -> bool {
    let works = Ran::of(&mut machine_shell(command), "").code == Some(0);
    if !works {
        assert!(std::env::var_os("CI").is_none(), "CI needs `{command}`");
        eprintln!("skipped: `{command}` fails here");
    }
    works
}
