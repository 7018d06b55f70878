//! How a plugin's workers are started: their folder, their sandbox and their environment.

use std::{
    io,
    sync::{Arc, Weak},
};

use serde_json::{Map, Value};
use tokio::{process::Child, time::Instant};
use zmcp_common::{os, secrets::Secrets, text::Printable, units::Size};
use zmcp_config::Config;
use zmcp_plugin_api::wire::Hooks;
use zmcp_sandbox::{CallLimits, DenialHandler};

use super::Shared;
use crate::{
    library::{
        frame::{self, Start},
        private_copy::PrivateCopy,
    },
    process::{
        grants::{Grantee, Grants},
        output,
        scratch::WorkerFolder,
    },
};

#[derive(Clone, PartialEq)]
pub struct Launch {
    pub(super) name: String,
    pub grants: Grants,
    pub settings: Map<String, Value>,
    /// All secrets given to the plugin, which are hidden in what it prints.
    pub secrets: Arc<Secrets>,
    pub hooks: Hooks,
    pub(super) debug: bool,
    /// Whether it runs only to give its lists.
    only_lists: bool,
    pub(super) memory: Size,
    pub(super) disk: Size,
    /// For the worker of one call of untrusted code: when its programs are ended.
    pub deadline: Option<Instant>,
    pub(super) max_reply: usize,
    pub(super) max_calls: usize,
    /// Whether this is the worker that serves all of a plugin's calls. Only that one can have a
    /// second worker, and only that one lives long enough to be outdated.
    pub(super) is_shared: bool,
}

/// A process that waits for its `start` frame.
pub struct Launched {
    pub child: Child,
    pub start: Start,
    pub folder: Option<WorkerFolder>,
}

impl Launch {
    /// For a worker that only reads the spec or tests the sandbox.
    pub fn without_grants(name: &str, config: &Config) -> Arc<Self> {
        let grants = Grants::nothing(&Grantee::plugin(name, config), config);
        Arc::new(Self::new(
            name,
            config,
            grants,
            Map::new(),
            Secrets::default(),
        ))
    }

    pub fn new(
        name: &str,
        config: &Config,
        grants: Grants,
        settings: Map<String, Value>,
        secrets: Secrets,
    ) -> Self {
        Self {
            name: name.to_owned(),
            is_shared: grants.data_dir.is_some(),
            max_calls: if grants.runs_untrusted_code {
                1
            } else {
                config.limits.calls_in_flight.get()
            },
            grants,
            settings,
            secrets: Arc::new(secrets),
            hooks: Hooks::default(),
            debug: config.plugin(name).debug,
            only_lists: false,
            memory: config.plugin(name).memory,
            disk: config.plugin(name).disk,
            deadline: None,
            max_reply: config.limits.message_size.bytes(),
        }
    }

    /// For a worker that runs no call. It has nothing to flush, and must not overwrite what another has.
    pub fn for_lists(&self) -> Self {
        Self {
            only_lists: true,
            hooks: Hooks {
                stop: false,
                ..self.hooks
            },
            ..self.clone()
        }
    }

    pub(super) fn takes_shared_calls(&self) -> bool {
        self.is_shared && !self.only_lists
    }

    /// For the second worker, which runs isolated functions and nothing else.
    pub(super) fn for_helper(&self, max_reply: usize) -> Self {
        Self {
            max_reply,
            is_shared: false,
            hooks: Hooks::default(),
            ..self.clone()
        }
    }

    /// Blocks.
    pub(super) fn spawn(
        &self,
        library: &PrivateCopy,
        shared: &Arc<Shared>,
    ) -> io::Result<Launched> {
        let (grants, mut command) = (
            &self.grants,
            zmcp_sandbox::worker_command(Some(library.file()))?,
        );
        // Most plugins write nothing, so they still work where nothing can be written.
        if let Some(Err(error)) = grants.data_dir.as_deref().map(os::create_private_dir) {
            let name = Printable(&self.name);
            tracing::warn!("cannot create the data folder of the plugin `{name}`: {error}");
        }
        let folder = (grants.data_dir.is_some() || grants.runs_untrusted_code)
            .then(|| WorkerFolder::new(&shared.workers.cache).ok())
            .flatten();
        let root = folder.as_ref().map(WorkerFolder::root);
        let bindings = if self.is_shared {
            grants.bindings()
        } else {
            Vec::new()
        };
        let mut confinement = grants.confinement(root);
        command
            .args([frame::WORKER_ARGUMENT, &self.name])
            .current_dir(folder.as_ref().map_or("/".into(), WorkerFolder::temporary));
        command.envs(self.debug.then_some(("RUST_BACKTRACE", "1")));
        // The broker and the proxy outlast the calls, since a plugin may use them while it flushes.
        let (on_denial, stop) = (denial_handler(Arc::downgrade(shared)), shared.ended.clone());
        let child = grants.spawn(
            command,
            folder.as_ref(),
            confinement.as_mut(),
            |_, _| Ok(()),
            on_denial,
            stop,
        )?;
        let start = Start {
            library: zmcp_sandbox::library_path(library.file())?,
            settings: self.settings.clone(),
            data_dir: grants.data_dir.clone().unwrap_or_default(),
            hooks: self.hooks,
            debug: self.debug,
            names_its_process: self.debug && self.takes_shared_calls(),
            log_level: output::most_verbose_level().to_string().to_lowercase(),
            max_reply: self.max_reply,
            max_calls: self.max_calls,
            memory: self.memory.bytes(),
            untrusted_code: grants.runs_untrusted_code.then(|| CallLimits {
                memory: self.memory.bytes(),
                disk: self.disk.0,
                time: self.deadline.map(|deadline| deadline - Instant::now()),
                folder: root.map(Into::into),
            }),
            confinement,
            bindings,
        };
        Ok(Launched {
            child,
            start,
            folder,
        })
    }
}

fn denial_handler(shared: Weak<Shared>) -> DenialHandler {
    Arc::new(move |denial| {
        if let Some(shared) = shared.upgrade() {
            shared.denials.record(
                &shared.launch.grants,
                &shared.launch.secrets,
                denial,
                shared.calls.only_call(),
            );
        }
    })
}
