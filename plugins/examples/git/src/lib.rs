//! Shows how to run a program safely with a model's arguments, by reading a git repository.
//!
//! Run `zmcp add plugins/examples/git`, put this in `zmcp.toml`, and try
//! `zmcp call git_log limit=5`:
//!
//! ```toml
//! [plugins.git.settings]
//! repository = "~/src/project"
//! ```

use std::{error::Error, path::PathBuf, process::Command};

use zmcp_plugin_api::{Context, Needs, Setting, Settings, plugin, tool};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const MAX_OUTPUT: usize = 50_000;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Config {
    /// The repository's top folder, which contains `.git`.
    repository: PathBuf,
}

/// Lists commits, newest first, each with its hash, date, author and subject.
#[tool(read_only)]
fn git_log(
    /// A branch, tag, hash or range, such as `main` or `v1.0..HEAD`.
    #[arg(default = "HEAD")]
    revision: String,
    /// Only commits that changed this file or folder, relative to the repository.
    path: Option<String>,
    /// The most commits to return.
    #[arg(default = 20)]
    #[schemars(range(min = 1, max = 500))]
    limit: u32,
    context: &Context,
) -> Result<String> {
    let limit = format!("--max-count={limit}");
    let mut arguments = vec!["log", &limit, "--format=%h %as %an: %s"];
    arguments.extend(operands(&revision, path.as_deref())?);
    git(context, &arguments)
}

/// Shows a commit's message and its changes.
#[tool(read_only)]
fn git_show(
    /// A hash, branch or tag.
    #[arg(default = "HEAD")]
    revision: String,
    /// Only the changes to this file or folder, relative to the repository.
    path: Option<String>,
    context: &Context,
) -> Result<String> {
    // A repository's config can name programs that convert files for a diff.
    let mut arguments = vec![
        "show",
        "--stat",
        "--patch",
        "--no-ext-diff",
        "--no-textconv",
    ];
    arguments.extend(operands(&revision, path.as_deref())?);
    git(context, &arguments)
}

/// Shows the current branch, and the files that are staged, changed or untracked.
#[tool(read_only)]
fn git_status(context: &Context) -> Result<String> {
    git(context, &["status", "--short", "--branch"])
}

// Every string from the model passes through here, because git would obey a revision such as
// `--output=FILE`. It takes nothing after `--end-of-options` or `--` as an option.
fn operands<'a>(revision: &'a str, path: Option<&'a str>) -> Result<Vec<&'a str>> {
    if revision.is_empty() || revision.starts_with('-') {
        return Err(
            "`revision` must name a commit, such as `HEAD`, and cannot start with `-`".into(),
        );
    }
    let mut operands = vec!["--end-of-options", revision, "--"];
    operands.extend(path.filter(|path| !path.is_empty()));
    Ok(operands)
}

fn git(context: &Context, arguments: &[&str]) -> Result<String> {
    let output = Command::new("git")
        .arg("-C")
        .arg(context.settings::<Config>()?.repository)
        // `git status` would otherwise try to rewrite the index, which the plugin may only read.
        .arg("--no-optional-locks")
        .args(["--literal-pathspecs", "-c", "core.quotePath=false"])
        .args(arguments)
        .output()
        .map_err(|error| format!("git did not start: {error}"))?;
    if !output.status.success() {
        let reason = String::from_utf8_lossy(&output.stderr);
        let hint = match reason.contains("bad revision") {
            true => "\nCall `git_log` with no arguments to see recent commits.",
            false => "",
        };
        return Err(format!("git failed: {}{hint}", reason.trim()).into());
    }
    let mut text = String::from_utf8_lossy(&output.stdout).into_owned();
    if text.is_empty() {
        text.push_str("No commit matches. Check `revision` and `path`.");
    } else if text.len() > MAX_OUTPUT {
        text.truncate(text.floor_char_boundary(MAX_OUTPUT));
        text.push_str("\n[The rest is cut. Where the tool takes a `path`, give one to see less.]");
    }
    Ok(text)
}

plugin!(
    tools = [git_log, git_show, git_status],
    needs = Needs::new().programs(),
    settings = Settings::of::<Config>().with(Setting::named("repository").readable()),
);

#[test]
fn an_argument_is_never_an_option() {
    use zmcp_plugin_api::{TestPlugin, json};

    let plugin = TestPlugin::load();
    let folder = plugin.data_dir().to_owned();
    let run = |line: &str| {
        let mut git = Command::new("git");
        git.current_dir(&folder).args(line.split(' '));
        assert!(git.status().unwrap().success());
    };
    run("init -q");
    run(
        "-c user.name=A -c user.email=a@example.com commit -q --no-gpg-sign --allow-empty -m First",
    );
    let plugin = plugin.with_settings(json!({ "repository": folder }));
    let log = |arguments| plugin.call("git_log", arguments);
    assert!(log(json!({})).unwrap().to_string().contains("First"));
    assert!(log(json!({ "revision": "--output=leak" })).is_err());
    assert!(log(json!({ "path": "--output=leak" })).is_ok());
    assert!(!folder.join("leak").exists());
}
