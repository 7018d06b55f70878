//! `zmcp serve`.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    thread,
    time::Duration,
};

use tokio::runtime::Builder;
use zmcp_config::Config;

use super::{arguments::Serve, logging};
use crate::app;

const PURGE_INTERVAL: Duration = Duration::from_secs(3);

const TERMINAL_HINT: &str = "\
zmcp is an MCP server: it reads JSON-RPC on stdin, and an MCP client is meant to start it.
  To use it, run it again with `install claude-desktop`, or the name of another client.
  To try it here, press Ctrl-D and run it again with `list`, `repl` or `chat`, or see --help.
";

pub fn run(arguments: Serve) -> anyhow::Result<ExitCode> {
    let _log = logging::start(arguments.log_format)?;
    let additions = app::Additions {
        wait: arguments.wait(),
        ..Default::default()
    };
    let overrides = arguments.into_overrides();
    let config = Config::load(&overrides)?;
    let is_stdio = config.server.listen.is_none();
    if is_stdio && io::stdin().is_terminal() {
        eprintln!("{TERMINAL_HINT}");
    }
    // mimalloc returns freed memory to the system only during allocator activity, so an idle server
    // would stay at the peak of its last burst.
    thread::spawn(|| {
        loop {
            thread::sleep(PURGE_INTERVAL);
            mimalloc::collect(true);
        }
    });
    // A single stdio client gains nothing from more threads, and would pay for each thread switch.
    // Over HTTP, one core is left for the plugin workers.
    let threads = if is_stdio {
        1
    } else {
        thread::available_parallelism().map_or(1, |cores| cores.get() - 1)
    };
    let mut runtime = Builder::new_current_thread();
    if threads > 1 {
        runtime = Builder::new_multi_thread();
        runtime.worker_threads(threads);
    }
    super::block_on(runtime, app::serve(config, overrides, additions)).map(|()| ExitCode::SUCCESS)
}
