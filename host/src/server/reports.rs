//! Passes a call's progress and log messages on to its client.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use zmcp_plugin_api::{LogLevel, wire::Event};

use super::exchange::{Exchange, Outcome};
use crate::{
    plugins::Observer,
    protocol::{self, RequestId},
    secrets::Redactor,
};

/// A call may send this many reports, and `REPORTS_A_SECOND` more for each second that it runs.
const REPORTS_AT_ONCE: f64 = 1000.0;
const REPORTS_A_SECOND: f64 = 100.0;

struct Reporter {
    progress_token: Option<RequestId>,
    log_level: Option<LogLevel>,
    last_progress: Option<f64>,
    started: Instant,
    sent: f64,
    redactor: Redactor,
}

pub fn set_log_level(exchange: &Exchange) -> Outcome {
    #[derive(Deserialize)]
    struct Params {
        level: LogLevel,
    }
    *exchange.session.log_level.lock() = exchange.params.read::<Params>()?.level;
    exchange.acknowledge()
}

/// `None` where the client wants to hear nothing.
pub fn observer(exchange: &Exchange) -> Option<Observer> {
    let (progress_token, log_level) = (
        exchange.client.progress_token.clone(),
        exchange.client.log_level,
    );
    if progress_token.is_none() && log_level.is_none() {
        return None;
    }
    let reporter = Mutex::new(Reporter {
        progress_token,
        log_level,
        last_progress: None,
        started: Instant::now(),
        sent: 0.0,
        redactor: exchange.redactor.clone(),
    });
    let (outbox, max_size) = (
        exchange.outbox.clone(),
        exchange.server.limits.message_size.bytes(),
    );
    Some(Arc::new(move |event| {
        if let Some(report) = reporter
            .lock()
            .report(event)
            .filter(|report| report.len() <= max_size)
        {
            outbox.offer(report);
        }
    }))
}

impl Reporter {
    fn report(&mut self, event: Event) -> Option<String> {
        if self.sent >= REPORTS_AT_ONCE + REPORTS_A_SECOND * self.started.elapsed().as_secs_f64() {
            return None;
        }
        let (method, params) = match event {
            // MCP requires progress to grow.
            Event::Progress {
                progress,
                total,
                message,
            } if self.last_progress < Some(progress) => {
                self.last_progress = Some(progress);
                let token = self.progress_token.as_ref()?;
                let message = message.map(|message| self.redactor.text(&message).into_owned());
                let mut params = json!({ "progressToken": token, "progress": progress, "total": total, "message": message });
                params
                    .as_object_mut()?
                    .retain(|_, value: &mut Value| !value.is_null());
                ("notifications/progress", params)
            }
            Event::Log { level, mut data } if level >= self.log_level? => {
                self.redactor.value(&mut data);
                (
                    "notifications/message",
                    json!({ "level": level, "data": data }),
                )
            }
            _ => return None,
        };
        self.sent += 1.0;
        Some(protocol::notification(method, params))
    }
}
