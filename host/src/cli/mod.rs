//! The `zmcp` program: parses the command line, runs the command, and returns its exit code.

mod add;
mod arguments;
mod check;
mod connect;
mod import;
mod install;
mod logging;
mod login;
mod manage;
mod plugins;
mod secret;
mod serve;
mod settings;
mod talk;
mod trial;
mod typos;
mod update;

use std::{fmt::Display, io, path::Path, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser};
use zmcp_backends::{library::worker_process, process::Workers};
use zmcp_client::terminal::{self, Interrupted};
use zmcp_common::limits::Buffers;
use zmcp_config::Config;

use self::arguments::{Arguments, Command};

/// What a shell reports for a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

/// Runs the `zmcp` program with this process's arguments.
pub fn main() -> ExitCode {
    zmcp_sandbox::keep_large_buffers();
    worker_process::serve_as_worker_if_asked();
    if let Some(message) = std::env::args_os()
        .nth(1)
        .and_then(|first| typos::explain(&first))
    {
        terminal::print_to_stderr(&format!("zmcp: {message}"));
        return ExitCode::FAILURE;
    }
    let arguments = Arguments::parse();
    if let Err(error) = crate::authoring::bundled::put_in_starters() {
        terminal::print_to_stderr(&format!("warning: {error:#}"));
    }
    let outcome = match arguments.command.unwrap_or(Command::Serve(arguments.serve)) {
        Command::Serve(arguments) => serve::run(arguments),
        Command::List(arguments) => talk::list(arguments),
        Command::Call(arguments) => talk::call(arguments),
        Command::Repl(server) => talk::repl(server),
        Command::Chat(arguments) => talk::chat(arguments),
        Command::Check(sources) => check::run(sources),
        Command::Plugins(arguments) => plugins::run(arguments),
        Command::New { folder, language } => manage::new(&folder, language),
        Command::Add(arguments) => add::run(*arguments),
        Command::Update(arguments) => update::run(arguments),
        Command::Enable(named) => manage::set_enabled(named, true),
        Command::Disable(named) => manage::set_enabled(named, false),
        Command::Import(arguments) => import::run(arguments),
        Command::Login(arguments) => login::login(arguments),
        Command::Logout(arguments) => login::logout(arguments),
        Command::Remove(named) => manage::remove(named),
        Command::Secret(command) => secret::run(command),
        Command::Install(arguments) => install::run(arguments),
        Command::Completions { shell } => print_completions(shell),
    };
    outcome.unwrap_or_else(|error| {
        if error.is::<Interrupted>() {
            return INTERRUPTED.into();
        }
        // A closed pipe, as with `| head`, means that the reader has all that it wanted.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        terminal::print_to_stderr(&format!("zmcp: {error:#}"));
        ExitCode::FAILURE
    })
}

fn block_on<T>(
    mut runtime: tokio::runtime::Builder,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let runtime = runtime.enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A read of stdin cannot be interrupted, so do not wait for it.
    runtime.shutdown_background();
    outcome
}

/// Runs `work`, and then ends the workers that it has started.
async fn with_workers<T>(config: &Config, work: impl AsyncFnOnce(&Workers) -> T) -> T {
    let (mut workers, _announcements) =
        Workers::new(config, Buffers::new(config.limits.buffered_size));
    workers.shows_progress = true;
    let outcome = work(&workers).await;
    workers.stop().await;
    outcome
}

fn print_completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "zmcp", &mut script);
    terminal::print(String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}

fn say(line: impl Display) -> io::Result<()> {
    terminal::print_line(terminal::safe(&line.to_string()))
}

fn say_home(home: &Path) -> io::Result<()> {
    say(format_args!("Home: {}", home.display()))
}
