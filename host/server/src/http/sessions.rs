//! The sessions of Streamable HTTP before 2026-07-28.
//!
//! A session's id is sealed and contains its handshake, so any replica with the key can resume it.
//! The remaining state is in an in-memory table. A session that is evicted from the table loses
//! only its log level and its subscriptions.

use std::{collections::HashMap, sync::Arc, time::Instant};

use axum::http::StatusCode;
use indexmap::IndexSet;
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};
use zmcp_pipeline::Caller;
use zmcp_protocol::ErrorKind;

use super::respond::Refusal;
use crate::{
    Server,
    seal::random_token,
    session::{Handshake, Session},
};

#[derive(Default)]
pub struct Sessions(Mutex<Table>);

/// Sessions, keyed by the random part of their ids.
#[derive(Default)]
struct Table {
    live: HashMap<String, LiveSession>,
    /// Oldest first.
    deleted: IndexSet<String>,
}

struct LiveSession {
    session: Arc<Session>,
    last_used: Instant,
    stream: Option<DropGuard>,
}

/// A session whose id has been checked.
pub struct Resumed {
    pub session: Arc<Session>,
    key: String,
}

/// Returns the id of a new session.
pub fn issue(server: &Server, caller: &Caller, handshake: Handshake) -> String {
    server.sealer.seal(
        &("session", caller.owner()),
        &(random_token(), handshake),
        server.limits.session_lifetime.0,
    )
}

impl Sessions {
    pub fn resume(&self, server: &Server, caller: &Caller, id: &str) -> Result<Resumed, Refusal> {
        let unknown = || {
            Refusal::new(
                StatusCode::NOT_FOUND,
                "The session is unknown or has ended; send `initialize` again",
            )
        };
        let (key, handshake): (String, Handshake) = server
            .sealer
            .open(&("session", caller.owner()), id)
            .ok_or_else(unknown)?;
        let mut table = self.0.lock();
        if table.deleted.contains(&key) {
            return Err(unknown());
        }
        if let Some(entry) = table.live.get_mut(&key) {
            entry.last_used = Instant::now();
            return Ok(Resumed {
                session: entry.session.clone(),
                key,
            });
        }
        let limit = server.limits.sessions;
        if table.live.len() >= limit.get() && !table.evict_idle(limit.get().div_ceil(8)) {
            return Err(ErrorKind::Busy.refused(limit.reached("sessions")).into());
        }
        let session = Session::new();
        session.agree_on(handshake, &server.listeners);
        table.live.insert(
            key.clone(),
            LiveSession {
                session: session.clone(),
                last_used: Instant::now(),
                stream: None,
            },
        );
        Ok(Resumed { session, key })
    }

    pub fn delete(&self, server: &Server, Resumed { session, key }: Resumed) {
        session.end();
        let (mut table, limit) = (self.0.lock(), server.limits.sessions.get());
        table.live.remove(&key);
        if table.deleted.len() >= limit * 10 {
            table.deleted.drain(..limit);
        }
        table.deleted.insert(key);
    }

    /// Makes the caller's stream the session's only one, and returns a token that is cancelled when
    /// a newer stream replaces it. A client that reconnects may have left the old stream half open,
    /// and notifications sent there would be lost.
    pub fn take_over_stream(&self, resumed: &Resumed) -> CancellationToken {
        let replaced = CancellationToken::new();
        if let Some(entry) = self.0.lock().live.get_mut(&resumed.key) {
            entry.stream = Some(replaced.clone().drop_guard());
        }
        replaced
    }
}

impl Table {
    /// Evicts up to `count` idle sessions, least recently used first, and returns whether there
    /// were any. Finding them scans the whole table, so they are evicted in batches.
    fn evict_idle(&mut self, count: usize) -> bool {
        let idle = self
            .live
            .iter()
            .filter(|(_, entry)| Arc::strong_count(&entry.session) == 1);
        let mut idle: Vec<(Instant, String)> = idle
            .map(|(key, entry)| (entry.last_used, key.clone()))
            .collect();
        idle.sort_unstable();
        idle.iter()
            .take(count)
            .for_each(|(_, key)| drop(self.live.remove(key)));
        !idle.is_empty()
    }
}
