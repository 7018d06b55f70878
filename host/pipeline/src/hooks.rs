//! The code that an embedding program runs before a call.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::Value;
use tokio::time::timeout;

use crate::Identity;

type Hook<In, Out> = Box<dyn Fn(In) -> BoxFuture<'static, Out> + Send + Sync>;

#[derive(Default)]
pub struct Hooks {
    pub resolvers: BTreeMap<String, Hook<Option<Identity>, Option<Value>>>,
    pub policies: Vec<Hook<RawCall, Result<(), String>>>,
}

/// A call that is about to be made, as its plugin or upstream will get it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RawCall {
    /// The authenticated caller, or `None` if no authentication applies to this call.
    pub caller: Option<Identity>,
    /// The name that the client called.
    pub tool: String,
    /// The plugin or the upstream.
    pub source: String,
    /// The tool's name in that plugin or upstream.
    pub raw_tool: String,
    /// The validated arguments, including the injected ones.
    pub arguments: Value,
}

impl Hooks {
    pub(crate) async fn resolve(
        &self,
        name: &str,
        caller: Option<&Identity>,
        deadline: Duration,
    ) -> Option<Value> {
        run(self.resolvers.get(name)?, caller.cloned(), deadline).await?
    }

    pub(crate) async fn permit(&self, call: RawCall, deadline: Duration) -> Result<(), String> {
        for policy in &self.policies {
            run(policy, call.clone(), deadline)
                .await
                .ok_or("the policy could not be checked")??;
        }
        Ok(())
    }
}

/// Runs a hook. Returns `None` if it panics or times out.
async fn run<In, Out>(hook: &Hook<In, Out>, input: In, deadline: Duration) -> Option<Out> {
    timeout(
        deadline,
        AssertUnwindSafe(async { hook(input).await }).catch_unwind(),
    )
    .await
    .ok()?
    .ok()
}
