//! The frames between the host and a worker: a fixed header, then a payload.
//!
//! Both ends are the same binary, so this format changes freely.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use zmcp_plugin_api::wire::Hooks;
use zmcp_sandbox::{Binding, CallLimits, Confinement};

/// The first argument that makes the binary a worker.
pub const WORKER_ARGUMENT: &str = "__worker";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// To the worker, first and once: a [`Start`].
    Start,
    /// To the worker: asks for the plugin's spec.
    Describe,
    /// To the worker: a request for the plugin.
    Call,
    /// To the worker: nobody waits for this call any more.
    Cancel,
    /// To the worker: the reply to an `Isolate`.
    Isolated,
    /// To the host: a job for a second worker.
    Isolate,
    /// To the host: the plugin's answer to `Describe` or `Call`.
    Reply,
    /// To the host: something that the plugin reports.
    Event,
    /// To the host, in place of a reply that is over the size limit.
    TooLarge,
    /// To the host, first: the parts of its confinement that the system cannot enforce.
    Gaps,
    /// To the host, last: why the library cannot be used.
    LoadFailed,
    /// To the worker: asks for an empty reply, which comes after `Gaps`.
    Probe,
    /// To the host, in place of a reply: the call has not run, because a granted path was replaced.
    Outdated,
}

const KINDS: [Kind; 13] = [
    Kind::Isolated,
    Kind::Isolate,
    Kind::Start,
    Kind::Describe,
    Kind::Call,
    Kind::Cancel,
    Kind::Reply,
    Kind::Event,
    Kind::TooLarge,
    Kind::Gaps,
    Kind::LoadFailed,
    Kind::Probe,
    Kind::Outdated,
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    pub kind: Kind,
    pub call_id: u64,
    pub length: u32,
}

/// Everything that a worker needs to know.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub library: PathBuf,
    pub settings: Map<String, Value>,
    pub data_dir: PathBuf,
    /// The hooks to call, which may be fewer than the plugin has.
    pub hooks: Hooks,
    pub debug: bool,
    /// Whether it logs its process id, for a debugger.
    pub names_its_process: bool,
    pub log_level: String,
    pub max_reply: usize,
    pub max_calls: usize,
    pub memory: usize,
    /// Set if the worker runs one call of untrusted code.
    pub untrusted_code: Option<CallLimits>,
    /// `None` if the operator has turned the sandbox off.
    pub confinement: Option<Confinement>,
    pub bindings: Vec<Binding>,
}

impl Start {
    pub fn needs_keeper(&self) -> bool {
        !cfg!(target_os = "linux")
            || self.untrusted_code.is_some()
            || self
                .confinement
                .as_ref()
                .is_none_or(|confinement| confinement.programs)
    }
}

impl Header {
    pub const SIZE: usize = 13;

    pub fn encode(self) -> [u8; Self::SIZE] {
        let mut bytes = [self.kind as u8; Self::SIZE];
        bytes[1..5].copy_from_slice(&self.length.to_le_bytes());
        bytes[5..].copy_from_slice(&self.call_id.to_le_bytes());
        bytes
    }

    pub fn decode(bytes: [u8; Self::SIZE]) -> Option<Self> {
        let [kind, a, b, c, d, call_id @ ..] = bytes;
        Some(Self {
            kind: KINDS.into_iter().find(|known| *known as u8 == kind)?,
            call_id: u64::from_le_bytes(call_id),
            length: u32::from_le_bytes([a, b, c, d]),
        })
    }
}

/// `limits.message_size` keeps a payload's length within 32 bits.
pub fn write(pipe: &mut impl Write, kind: Kind, call_id: u64, payload: &[u8]) -> io::Result<()> {
    pipe.write_all(
        &Header {
            kind,
            call_id,
            length: payload.len() as u32,
        }
        .encode(),
    )?;
    pipe.write_all(payload)
}

/// Returns a frame for the host's queue.
pub fn encode(kind: Kind, call_id: u64, payload: &[u8]) -> Vec<u8> {
    let mut frame = Vec::with_capacity(Header::SIZE + payload.len());
    write(&mut frame, kind, call_id, payload).expect("a vector takes any bytes");
    frame
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select};

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn a_frame_decodes_to_what_was_encoded(kind in select(&KINDS), call_id: u64, payload: Vec<u8>) {
            let frame = encode(kind, call_id, &payload);
            let (header, rest) = frame.split_first_chunk().unwrap();
            let length = payload.len() as u32;
            prop_assert_eq!(Header::decode(*header), Some(Header { kind, call_id, length }));
            prop_assert_eq!(rest, payload);
        }
    }
}
