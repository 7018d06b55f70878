//! Passes a call's progress and log messages on to its client.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use zmcp_common::units::Size;
use zmcp_pipeline::Observer;
use zmcp_plugin_api::{LogLevel, wire::Event};
use zmcp_protocol::{RequestId, outgoing};

use crate::outbox::Outbox;

/// A call may send a burst of this many reports, plus `REPORTS_PER_SECOND` for each second that it
/// runs.
const BURST: f64 = 1000.0;
const REPORTS_PER_SECOND: f64 = 100.0;

struct Reporter {
    progress_token: Option<RequestId>,
    log_level: Option<LogLevel>,
    last_progress: Option<f64>,
    started: Instant,
    sent: f64,
}

pub fn observer(
    progress_token: Option<RequestId>,
    log_level: Option<LogLevel>,
    outbox: Outbox,
    max_size: Size,
) -> Observer {
    let reporter = Mutex::new(Reporter {
        progress_token,
        log_level,
        last_progress: None,
        started: Instant::now(),
        sent: 0.0,
    });
    Arc::new(move |event| {
        let report = reporter.lock().report(event);
        if let Some(report) = report.filter(|report| report.len() <= max_size.bytes()) {
            outbox.offer(report);
        }
    })
}

impl Reporter {
    fn report(&mut self, event: Event) -> Option<String> {
        if self.sent >= BURST + REPORTS_PER_SECOND * self.started.elapsed().as_secs_f64() {
            return None;
        }
        let (method, params) = match event {
            // MCP requires progress to increase.
            Event::Progress {
                progress,
                total,
                message,
            } if self.last_progress < Some(progress) => {
                self.last_progress = Some(progress);
                let token = self.progress_token.as_ref()?;
                let mut params = json!({ "progressToken": token, "progress": progress, "total": total, "message": message });
                params
                    .as_object_mut()?
                    .retain(|_, value: &mut Value| !value.is_null());
                ("notifications/progress", params)
            }
            Event::Log {
                level,
                logger,
                data,
            } if level >= self.log_level? => {
                let mut params = json!({ "level": level, "data": data });
                logger.inspect(|logger| params["logger"] = json!(logger));
                ("notifications/message", params)
            }
            _ => return None,
        };
        self.sent += 1.0;
        Some(outgoing::notification(method, params))
    }
}
