//! An interactive session with a server. While a request runs, it shows progress, prompts for
//! answers to elicitations, and cancels on Ctrl-C.

use std::{pin::pin, time::Duration};

use anyhow::{Result, bail};
use futures_util::FutureExt;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use zmcp_plugin_api::wire;

use super::{Input, forms, one_line};
use crate::{Event, InteractiveClient, ResponseTimeout};

const BAR_STEPS: u64 = 1000;

#[derive(Debug, thiserror::Error)]
#[error("cancelled")]
pub struct Interrupted;

pub struct Session<'a> {
    pub client: &'a InteractiveClient,
    pub input: Input,
    /// How long a request may run without a result or any event from the server.
    pub idle_timeout: Duration,
}

impl Session<'_> {
    pub async fn wait<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        // Discard the events left over from an earlier request.
        while let Some(Some(_)) = self.client.next_event().now_or_never() {}
        let (mut request, mut bar) = (pin!(request), None);
        loop {
            let event = tokio::select! {
                result = &mut request => return result,
                Some(event) = self.client.next_event() => event,
                _ = tokio::signal::ctrl_c() => return Err(Interrupted.into()),
                () = tokio::time::sleep(self.idle_timeout) => {
                    bail!(ResponseTimeout::from_flag(self.idle_timeout).error_message())
                }
            };
            match event {
                Event::Report(wire::Event::Progress {
                    progress,
                    total,
                    message,
                }) => {
                    show(bar.get_or_insert_with(new_bar), progress, total, message);
                }
                Event::Question(question) => {
                    bar = None;
                    let params = question.request.params.clone().into();
                    question.reply(Ok(forms::answer_question(&self.input, &params).await?));
                }
                Event::Report(_) => {}
            }
        }
    }
}

/// The bar is drawn on stderr, and only if that is a terminal.
fn new_bar() -> ProgressBar {
    ProgressBar::new(BAR_STEPS).with_finish(ProgressFinish::AndClear)
}

fn show(bar: &ProgressBar, done: f64, total: Option<f64>, message: Option<String>) {
    let total = total.filter(|total| *total > 0.0);
    let template = if total.is_some() {
        "{bar:30} {prefix} {wide_msg}"
    } else {
        "{spinner} {prefix} {wide_msg}"
    };
    bar.set_style(ProgressStyle::with_template(template).expect("a valid template"));
    bar.set_position(total.map_or(0, |total| (done / total * BAR_STEPS as f64) as u64));
    bar.set_prefix(total.map_or_else(|| done.to_string(), |total| format!("{done}/{total}")));
    bar.set_message(one_line(&message.unwrap_or_default()));
}
