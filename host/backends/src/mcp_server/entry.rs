//! The worker process of an MCP server: it confines itself, and then becomes the server.

use std::{
    convert::Infallible,
    env,
    ffi::OsString,
    io::{self, Write},
    process::Command,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use zmcp_sandbox::{Confinement, Gap, Keeping};

/// The first argument that makes the binary such a worker. The server's command follows it.
pub const ARGUMENT: &str = "__server";
/// Holds a [`Start`]. Stdin cannot carry it, since that is the server's.
pub const VARIABLE: &str = "ZMCP_START";
/// How long a server has to save its state after its stdin is closed, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub struct Start {
    pub memory: u64,
    /// `None` if the operator has turned the sandbox off.
    pub confinement: Option<Confinement>,
}

pub fn main() -> ! {
    let Err(error) = become_server();
    eprintln!("{error}");
    zmcp_sandbox::end_this_worker()
}

/// Before the server starts, prints one line: what the system cannot enforce, as JSON.
fn become_server() -> io::Result<Infallible> {
    let is_kept = zmcp_sandbox::start_from_keeper()?.is_some();
    let start: Start = serde_json::from_str(&env::var(VARIABLE).map_err(io::Error::other)?)?;
    let words: Vec<OsString> = env::args_os().skip(2).collect();
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    zmcp_sandbox::prepare_worker(None, start.confinement.as_ref())?;
    if !is_kept {
        zmcp_sandbox::start_keeper(Keeping {
            limits: None,
            grace: GRACE,
            confinement: start.confinement.as_ref(),
            library: None,
            // A new process inherits the variable.
            start: "",
        })?;
    }
    let confined =
        (start.confinement.as_ref()).map(|confinement| zmcp_sandbox::confine(confinement, None));
    let confined = confined
        .transpose()
        .map_err(|error| io::Error::other(format!("it cannot be confined: {error}")));
    let mut gaps: Vec<Gap> = confined?.unwrap_or_default();
    let mut command = Command::new(program);
    (command.args(arguments).env_remove(VARIABLE))
        .env_remove(zmcp_sandbox::WORKER_ALLOCATOR_SETTING.0);
    gaps.extend(zmcp_sandbox::limit_memory(start.memory, start.memory).err());
    writeln!(io::stdout(), "{}", serde_json::to_string(&gaps)?)?;
    let error = zmcp_sandbox::become_program(command);
    Err(io::Error::other(format!(
        "cannot start `{}`: {error}",
        program.display()
    )))
}
