//! The only place where a backend is called, and that call's deadline.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::time::{Instant, timeout_at};
use zmcp_config::Limits;
use zmcp_protocol::{CallError, ErrorKind, tasks::Execution};

use super::{Call, Round};
use crate::{Backend, Deadline, Operation, Profile, Request, Response};

/// What sets the time that a round may take.
#[derive(Clone, Copy)]
enum TimeLimit {
    CallTimeout,
    LongestCall,
    OfTable(Duration),
    OfTool(Duration),
}

impl Call {
    pub(super) async fn dispatch(
        &self,
        backend: &dyn Backend,
        operation: Operation<'_>,
        round: Round<'_>,
    ) -> Result<Response, CallError> {
        let (profile, limits) = (backend.profile(), &self.catalog.config.limits);
        if let Some(secrets) = self.catalog.secrets.only_for.get(&profile.name) {
            self.redactor.add(secrets);
        }
        let (started, limit) = (
            Instant::now(),
            TimeLimit::of(profile, round.execution, limits),
        );
        let end_of = |limit: TimeLimit| started + limit.duration(limits);
        let mut request = Request {
            operation,
            caller: self.caller.identity().map(Arc::as_ref),
            capabilities: round.capabilities,
            input: round.input,
            observer: round.observer,
            limits,
            deadline: limit.map(end_of),
            turn: None,
            tasks: round.tasks,
            call: self,
        };
        let mut calling = pin!(async {
            if let Some(turns) = &profile.turns {
                request.turn = Some(Box::pin(turns.take(&self.caller.holder(), 1)).await);
            }
            backend.call(request).await
        });
        let Some(mut limit) = limit else {
            return calling.await;
        };
        loop {
            if let Ok(response) = timeout_at(end_of(limit), &mut calling).await {
                return response;
            }
            if matches!(limit, TimeLimit::CallTimeout) && self.has_become_task.load(Relaxed) {
                limit = TimeLimit::LongestCall;
                continue;
            }
            let (time, source) = (limit.duration(limits), limit.source(profile));
            let cause = backend.explain_timeout().map(|cause| format!(" {cause}"));
            return Err(ErrorKind::Timeout.failed(format!(
                "The call timed out after {time:?} ({source}).{}",
                cause.unwrap_or_default()
            )));
        }
    }
}

impl TimeLimit {
    /// The operator's table replaces whatever a tool declares.
    fn of(profile: &Profile, tool: Execution, limits: &Limits) -> Option<Self> {
        let longest = Self::LongestCall.duration(limits);
        Some(match (profile.deadline, tool.timeout, tool.task) {
            (Deadline::None, ..) => return None,
            (Deadline::Own(time), ..) => Self::OfTable(time),
            (_, Some(own), _) if own.0 <= longest => Self::OfTool(own.0),
            (_, None, None) => Self::CallTimeout,
            _ => Self::LongestCall,
        })
    }

    fn duration(self, limits: &Limits) -> Duration {
        match self {
            Self::CallTimeout => limits.call_timeout.0,
            Self::LongestCall => limits.longest_call.0,
            Self::OfTable(time) | Self::OfTool(time) => time,
        }
    }

    fn source(self, profile: &Profile) -> String {
        let key = profile.setting("timeout");
        match self {
            Self::CallTimeout => "`limits.call_timeout` in zmcp.toml".to_owned(),
            Self::LongestCall => "`limits.longest_call` in zmcp.toml".to_owned(),
            Self::OfTable(_) => format!("`{key}` in zmcp.toml"),
            Self::OfTool(_) => {
                format!("the tool's own timeout, which `{key}` in zmcp.toml can replace")
            }
        }
    }
}
