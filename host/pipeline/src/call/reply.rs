//! What leaves a call: its reply and its reports, redacted and within the size limit.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use zmcp_common::{
    limits::{Buffered, SMALL_MESSAGE},
    secrets::Mask,
};
use zmcp_plugin_api::wire::Event;
use zmcp_protocol::{
    CallError, ErrorKind, Members, Output, RequestId, Revision, gemini, older,
    outgoing::{self, Implementation, ResultKind, Stamped},
};

use super::{Call, Client};
use crate::Observer;

/// A finished JSON-RPC response.
pub struct Reply {
    pub json: Buffered,
    pub error: Option<ErrorKind>,
}

/// A reply that is no JSON-RPC error, with what the audit log says about it.
pub(crate) enum Ending {
    Succeeded,
    /// The tool ran, and its result has `isError`.
    ToolError,
    InputRequired,
}

impl Call {
    /// Turns a backend's output into the reply.
    pub(super) fn deliver(
        &self,
        mut output: Output,
        kind: ResultKind,
        client: &impl Client,
    ) -> Result<(Reply, Ending), CallError> {
        older::output(&mut output, self.revision);
        if let Output::Tool(result) = &mut output
            && client.is_gemini_cli()
        {
            gemini::adapt(result);
        }
        let ending = match &output {
            Output::Tool(result) if result.is_error => Ending::ToolError,
            _ => Ending::Succeeded,
        };
        let meta = (!self.revision.has_handshake())
            .then(|| output.take_meta())
            .flatten();
        let (json, buffers) = (
            self.encode_with_meta(&output, kind, meta.as_ref())?,
            &self.pipeline.buffers,
        );
        let (reserved, holder) = (self.reserved.lock().take(), self.caller.holder());
        if json.len() > SMALL_MESSAGE && reserved.is_none() && buffers.is_crowding_out(&holder) {
            return Err(ErrorKind::ResultDropped.failed(format!(
                "The call ran, but its result was dropped. {}",
                buffers.behind_message()
            )));
        }
        Ok((
            Reply {
                json: buffers.hold(&holder, json),
                error: None,
            },
            ending,
        ))
    }

    /// A reply with this result. It fails only if that is larger than `limits.message_size`.
    pub fn reply(&self, result: &impl Serialize, kind: ResultKind) -> Result<Reply, CallError> {
        let json = self
            .pipeline
            .buffers
            .hold(&self.caller.holder(), self.encode(result, kind)?);
        Ok(Reply { json, error: None })
    }

    /// A reply with this error.
    pub fn fail(&self, error: CallError) -> Reply {
        let error = self.redacted(error);
        self.log_if_refused(&error);
        let mut json = error.to_rpc(self.revision);
        json.get_mut("data")
            .into_iter()
            .for_each(|data| self.redactor.value(data));
        Reply {
            json: outgoing::error(Some(&self.id), &json, self.revision).into(),
            error: Some(error.kind),
        }
    }

    /// `error` must have been redacted.
    pub(super) fn log_if_refused(&self, error: &CallError) {
        if !error.may_have_run {
            self.client_name.log_refusal(&error.message);
        }
    }

    /// Returns the JSON-RPC response for a result, with its secrets hidden.
    pub fn encode(&self, result: &impl Serialize, kind: ResultKind) -> Result<String, CallError> {
        self.encode_with_meta(result, kind, None)
    }

    /// `meta` joins zmcp's own `_meta`, in the revision that has one.
    pub fn encode_with_meta(
        &self,
        result: &impl Serialize,
        mut kind: ResultKind,
        meta: Option<&Members>,
    ) -> Result<String, CallError> {
        let config = &self.catalog.config;
        let json = if self.revision.has_handshake() {
            self.encode_redacted(result)
        } else {
            // What a caller sees depends on their scopes.
            if kind == ResultKind::CacheableByAll && self.caller.identity().is_some() {
                kind = ResultKind::CacheableByCaller;
            }
            let server = Implementation {
                name: &config.server.name,
                version: &config.server.version,
            };
            self.encode_redacted(&Stamped::new(result, kind, server, meta))
        };
        if json.len() > config.limits.message_size.bytes() {
            return Err(CallError::too_large(config.limits.message_size));
        }
        Ok(json)
    }

    fn encode_redacted(&self, result: &impl Serialize) -> String {
        match self.redactor.json(result) {
            Some(redacted) => outgoing::result(&self.id, &redacted),
            None => outgoing::result(&self.id, result),
        }
    }

    pub(super) fn redacted(&self, error: CallError) -> CallError {
        error.reworded(|message| self.redactor.text(message).into_owned())
    }

    pub(super) fn redacting(&self, observer: Observer) -> Observer {
        let redactor = self.redactor.clone();
        Arc::new(move |mut event| {
            rewrite(
                &mut event,
                |text| *text = redactor.text(text).into_owned(),
                |data| redactor.value(data),
            );
            observer(event);
        })
    }
}

pub(super) fn masking(observer: Observer, mask: Mask) -> Observer {
    Arc::new(move |mut event| {
        rewrite(
            &mut event,
            |text| mask.apply(text),
            |data| *data = mask.json(data.take()),
        );
        observer(event);
    })
}

/// Visits each part of a report that its backend has written.
fn rewrite(event: &mut Event, text: impl Fn(&mut String), value: impl Fn(&mut Value)) {
    match event {
        Event::Progress { message, .. } => message.iter_mut().for_each(text),
        Event::Log { data, logger, .. } => {
            value(data);
            logger.iter_mut().for_each(text);
        }
        _ => {}
    }
}

impl Reply {
    /// For an error that arises before a [`Call`] has begun, and so quotes no backend.
    pub fn error(id: Option<&RequestId>, error: &CallError, revision: Revision) -> Self {
        Self {
            json: outgoing::error(id, &error.to_rpc(revision), revision).into(),
            error: Some(error.kind.clone()),
        }
    }
}
