//! Who a request comes from, and whether they may make it: their scopes and their rate limit.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use zmcp_common::{limits::Holder, units::Count};
pub use zmcp_plugin_api::Caller as Identity;
use zmcp_protocol::{CallError, ErrorKind};

const MINUTE: Duration = Duration::from_secs(60);
/// The rate limit for authenticated callers, if the config sets none.
const DEFAULT_REQUESTS_PER_MINUTE: Count = Count(6000);

#[derive(Clone, Debug)]
pub enum Caller {
    /// Whoever started this process. They have an identity if the config has `[auth.local]`.
    Local(Option<Arc<Identity>>),
    /// Anyone who can reach an HTTP port that needs no token.
    Anonymous,
    Authenticated(Arc<Identity>),
}

/// The owner of a session or of sealed state. It stays the same when a token is renewed.
#[derive(PartialEq, serde::Serialize)]
pub struct Owner<'a> {
    is_local: bool,
    id_and_tenant: Option<(&'a str, Option<&'a str>)>,
}

impl Caller {
    pub fn identity(&self) -> Option<&Arc<Identity>> {
        match self {
            Self::Local(identity) => identity.as_ref(),
            Self::Anonymous => None,
            Self::Authenticated(identity) => Some(identity),
        }
    }

    pub fn owner(&self) -> Owner<'_> {
        Owner {
            is_local: matches!(self, Self::Local(_)),
            id_and_tenant: self
                .identity()
                .map(|identity| (identity.id.as_str(), identity.tenant.as_deref())),
        }
    }

    /// Returns the key for this caller's share of the server's limits. The local caller does not
    /// share the server with anyone.
    pub fn holder(&self) -> Holder {
        match self {
            Self::Authenticated(identity) => Holder(Some(identity.clone())),
            Self::Local(_) | Self::Anonymous => Holder(None),
        }
    }

    pub fn has_scopes(&self, scopes: &[String]) -> bool {
        scopes.iter().all(|scope| {
            self.identity()
                .is_some_and(|identity| identity.scopes.contains(scope))
        })
    }

    pub fn require_scopes(&self, scopes: &[String]) -> Result<(), CallError> {
        if self.has_scopes(scopes) {
            return Ok(());
        }
        let message = format!("This needs the scopes: {}", scopes.join(" "));
        Err(ErrorKind::InsufficientScope(scopes.to_vec()).refused(message))
    }
}

/// GCRA rate limiter: holds the time at which each caller's bucket is full again. That is at most a
/// minute away, so only the callers of the last minute need an entry.
#[derive(Default)]
pub struct RateLimiter(Mutex<HashMap<Holder, Instant>>);

impl RateLimiter {
    /// Counts one request. A caller may use a whole minute's allowance in one burst.
    pub fn take(&self, caller: &Caller, per_minute: Option<Count>) -> Result<(), CallError> {
        let default =
            matches!(caller, Caller::Authenticated(_)).then_some(DEFAULT_REQUESTS_PER_MINUTE);
        let Some(Count(per_minute)) = per_minute.or(default) else {
            return Ok(());
        };
        let (mut buckets, now) = (self.0.lock(), Instant::now());
        // Sweeping only when the table would grow keeps the cost per request constant.
        if buckets.len() == buckets.capacity() {
            buckets.retain(|_, full_at| *full_at > now);
            let remaining = buckets.len();
            buckets.reserve(remaining);
        }
        let full_at = buckets.entry(caller.holder()).or_insert(now);
        let next = now.max(*full_at) + MINUTE / per_minute;
        let wait = (next - now).saturating_sub(MINUTE);
        if wait.is_zero() {
            *full_at = next;
            return Ok(());
        }
        let retry_after_seconds = wait.as_secs() + 1;
        Err(ErrorKind::RateLimited { retry_after_seconds }.refused(format!(
            "You are at the rate limit of {per_minute} requests a minute (`limits.requests_per_minute` in zmcp.toml). Try again in {retry_after_seconds} s."
        )))
    }
}
