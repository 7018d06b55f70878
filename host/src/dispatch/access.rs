//! Whether a caller may make a request at all: their scopes, and their rate.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::json;

use crate::{
    config::Count,
    protocol::{Caller, Code, RpcError},
};

const MINUTE: Duration = Duration::from_secs(60);

/// For each caller and tenant, when their allowance is whole again. That is at most a minute away,
/// so only the callers of the last minute need a place.
#[derive(Default)]
pub struct Rates(Mutex<HashMap<(String, Option<String>), Instant>>);

pub fn require_scopes(caller: &Caller, scopes: &[String]) -> Result<(), RpcError> {
    if caller.has_all(scopes) {
        return Ok(());
    }
    let message = format!("This needs the scopes: {}", scopes.join(" "));
    Err(RpcError::new(Code::InsufficientScope, message)
        .with_data(json!({ "requiredScopes": scopes })))
}

impl Rates {
    /// A caller may use a whole minute's allowance at once.
    pub fn take(&self, caller: &Caller, per_minute: Option<Count>) -> Result<(), RpcError> {
        let usual =
            matches!(caller, Caller::Authenticated(_)).then_some(Count::REQUESTS_PER_MINUTE);
        let Some(per_minute) = per_minute.or(usual) else {
            return Ok(());
        };
        let key = caller
            .identity()
            .map(|identity| (identity.id.clone(), identity.tenant.clone()))
            .unwrap_or_default();
        let (mut table, now) = (self.0.lock(), Instant::now());
        if table.len() == table.capacity() {
            table.retain(|_, whole_at| *whole_at > now);
            let living = table.len();
            table.reserve(living);
        }
        let whole_at = table.entry(key).or_insert(now);
        let next = now.max(*whole_at) + MINUTE / per_minute.get() as u32;
        let wait = (next - now).saturating_sub(MINUTE);
        if wait.is_zero() {
            *whole_at = next;
            return Ok(());
        }
        let (limit, seconds) = (per_minute.get(), wait.as_secs() + 1);
        let message = format!(
            "You are at the rate limit of {limit} requests a minute (`limits.requests_per_minute` in zmcp.toml). Try again in {seconds} s."
        );
        Err(RpcError::new(Code::RateLimited, message)
            .with_data(json!({ "retryAfterSeconds": seconds })))
    }
}
