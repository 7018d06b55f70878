//! Takes a worker's connections to its proxy. Seatbelt can allow one port on loopback, so each worker
//! with a list of hosts gets a port of its own.

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
    time::Duration,
};

use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::{Confinement, ConnectionHandler, DenialHandler, Network};

/// The pause after a failure to accept, as when the host has no descriptor left.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub struct Broker(TcpListener);

impl Broker {
    /// Returns `None` if the worker has no proxy.
    pub fn attach(_: &mut Command, confinement: &mut Confinement) -> io::Result<Option<Self>> {
        if confinement.network != Network::Proxy {
            return Ok(None);
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        confinement.proxy = Some(listener.local_addr()?);
        Ok(Some(Self(listener)))
    }

    /// Listens on the current runtime until `stop` is cancelled.
    pub fn serve(
        self,
        _root: u32,
        _: DenialHandler,
        on_connection: Option<ConnectionHandler>,
        stop: CancellationToken,
    ) -> io::Result<()> {
        let listener = tokio::net::TcpListener::from_std(self.0)?;
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            let Some(on_connection) = on_connection else {
                return;
            };
            loop {
                match listener
                    .accept()
                    .await
                    .and_then(|(stream, _)| stream.into_std())
                {
                    Ok(stream) => _ = on_connection(stream),
                    Err(_) => tokio::time::sleep(RETRY_INTERVAL).await,
                }
            }
        }));
        Ok(())
    }
}
