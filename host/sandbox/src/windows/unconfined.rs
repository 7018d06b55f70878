//! zmcp does not confine a worker on Windows.

use std::{io, path::Path};

use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::{Confinement, ConnectionHandler, DenialHandler, Gap, Network};

pub fn system_paths(_network: Network, _programs: bool) -> Vec<&'static str> {
    Vec::new()
}

pub fn replaceable_system_files(_network: Network) -> &'static [&'static str] {
    &[]
}

pub fn confine(_confinement: &Confinement, _library: Option<&Path>) -> io::Result<Vec<Gap>> {
    Ok(vec![Gap::Sandbox])
}

/// With no sandbox, no system call is sent to a broker.
pub enum Broker {}

impl Broker {
    pub fn attach(_: &mut Command, _: &mut Confinement) -> io::Result<Option<Self>> {
        Ok(None)
    }

    pub fn serve(
        self,
        _: u32,
        _: DenialHandler,
        _: Option<ConnectionHandler>,
        _: CancellationToken,
    ) -> io::Result<()> {
        match self {}
    }
}
