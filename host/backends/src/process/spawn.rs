//! Starts a worker with its environment, its broker and its proxy.

use std::{collections::BTreeMap, ffi::OsString, io, process::Stdio};

use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;
use zmcp_sandbox::{Broker, Confinement, ConnectionHandler, DenialHandler};

use super::{grants::Grants, scratch::WorkerFolder};

pub type Variables = BTreeMap<String, OsString>;

impl Grants {
    /// Starts `command`, which must confine itself to `confinement` as this leaves it. `adjust` has the
    /// last word on the environment. The proxy's connections end with `stop`. Blocks.
    pub fn spawn(
        &self,
        mut command: Command,
        folder: Option<&WorkerFolder>,
        mut confinement: Option<&mut Confinement>,
        adjust: impl FnOnce(&mut Variables, Option<&Confinement>) -> io::Result<()>,
        on_denial: DenialHandler,
        stop: CancellationToken,
    ) -> io::Result<Child> {
        let broker =
            (confinement.as_mut()).map(|confinement| Broker::attach(&mut command, confinement));
        let (broker, confinement) = (broker.transpose()?.flatten(), confinement.as_deref());
        let mut variables = self.environment(folder, confinement)?;
        adjust(&mut variables, confinement)?;
        command
            .envs([zmcp_sandbox::WORKER_ALLOCATOR_SETTING])
            .envs(variables)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // If anything fails after this, the process exits when its pipe closes.
        let child = command.spawn()?;
        if let (Some(broker), Some(pid), Some(confinement)) = (broker, child.id(), confinement) {
            broker.serve(
                pid,
                on_denial.clone(),
                self.proxy(confinement, on_denial, stop.clone()),
                stop,
            )?;
        }
        Ok(child)
    }

    #[cfg(feature = "host-lists")]
    fn proxy(
        &self,
        confinement: &Confinement,
        on_denial: DenialHandler,
        stop: CancellationToken,
    ) -> Option<ConnectionHandler> {
        let zmcp_config::NetworkGrant::Hosts(hosts) = &self.network else {
            return None;
        };
        let (key, outer) = (self.setting("network"), self.outer_proxies.clone());
        (confinement.network == zmcp_sandbox::Network::Proxy).then(|| {
            zmcp_sandbox::Proxy::new(hosts.clone(), key, outer, on_denial, stop).into_handler()
        })
    }

    #[cfg(not(feature = "host-lists"))]
    fn proxy(
        &self,
        _: &Confinement,
        _: DenialHandler,
        _: CancellationToken,
    ) -> Option<ConnectionHandler> {
        None
    }
}
