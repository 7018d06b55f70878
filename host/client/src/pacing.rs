//! Bounds the memory that a server's messages use. An oversized message is replaced by an error,
//! and a large one is not read until earlier results have been passed on (backpressure).

use std::{mem, sync::Arc};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use rmcp::model::ServerJsonRpcMessage;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use zmcp_common::{
    limits::{Buffers, SMALL_MESSAGE},
    units::Size,
};
use zmcp_protocol::{ParseCost, find_id};

/// Over HTTP each response has its own connection. This limits how many large ones are read at
/// once.
const LARGE_READS_AT_ONCE: usize = 2;
/// How much of each end of a message is searched for its id.
const END_SIZE: usize = 512;

#[derive(Clone)]
pub struct Pacer {
    /// `None` for a command such as `zmcp call`, which has one result at a time.
    buffers: Option<Arc<Buffers>>,
    large_reads: Arc<Semaphore>,
}

impl Pacer {
    pub fn new(buffers: Option<Arc<Buffers>>) -> Self {
        Self {
            buffers,
            large_reads: Arc::new(Semaphore::new(LARGE_READS_AT_ONCE)),
        }
    }

    /// Returns the size limit for one message. It is a fraction of the memory budget, because rmcp
    /// makes several copies of a message while parsing it.
    pub fn max_message(&self) -> usize {
        self.buffers
            .as_ref()
            .map_or(Size::mebibytes(256).bytes(), |buffers| {
                buffers.size.bytes() / 4
            })
    }

    /// Waits until there is memory for a message of this size.
    pub async fn wait_for_room(&self, bytes: usize) {
        if let Some(buffers) = &self.buffers {
            buffers.pace(bytes).await;
        }
    }

    /// Returns `None` if the bytes are not a JSON-RPC message.
    pub fn parse(&self, message: &[u8]) -> Option<ServerJsonRpcMessage> {
        match self.replacement_for(message) {
            Some(error) => error,
            None => serde_json::from_slice(message).ok(),
        }
    }

    /// Returns `Some` if a message has too many values to parse, with the error that replaces it.
    pub fn replacement_for(&self, message: &[u8]) -> Option<Option<ServerJsonRpcMessage>> {
        ParseCost::of(message)
            .fits(self.buffers.as_ref()?.size)
            .err()?;
        let end = END_SIZE.min(message.len());
        Some(too_large(&message[..end], &message[message.len() - end..]))
    }

    /// Paces an HTTP body, and cuts it off if one message in it is too large. In an event stream a
    /// blank line ends each message. Any other body is one message.
    pub fn pace<E, S: Stream<Item = Result<Bytes, E>> + Unpin>(
        &self,
        body: S,
        is_event_stream: bool,
    ) -> impl Stream<Item = Result<Bytes, E>> + use<E, S> {
        let start = (self.clone(), body, Progress::default());
        stream::unfold(start, move |(pacer, mut body, mut progress)| async move {
            if progress.length > pacer.max_message() {
                return None;
            } else if progress.length <= SMALL_MESSAGE {
                progress.turn = None;
            } else if progress.turn.is_none() {
                progress.turn = pacer.large_reads.clone().acquire_owned().await.ok();
                pacer.wait_for_room(progress.length).await;
            }
            let chunk = body.next().await?;
            progress.add(chunk.as_deref().unwrap_or_default(), is_event_stream);
            Some((chunk, (pacer, body, progress)))
        })
    }
}

/// How far the current message of a body has been read.
#[derive(Default)]
struct Progress {
    length: usize,
    has_text_in_line: bool,
    turn: Option<OwnedSemaphorePermit>,
}

impl Progress {
    fn add(&mut self, bytes: &[u8], is_event_stream: bool) {
        for piece in bytes.split_inclusive(|&byte| is_event_stream && byte == b'\n') {
            self.length += piece.len();
            self.has_text_in_line |= piece.iter().any(|byte| !b"\r\n".contains(byte));
            if is_event_stream && piece.ends_with(b"\n") && !mem::take(&mut self.has_text_in_line) {
                self.length = 0;
            }
        }
    }
}

/// The message of the error that [`too_large`] returns.
pub const TOO_LARGE: &str = "The result is too large to hold in memory: it has too many values, or is larger than a quarter of `limits.buffered_size` in zmcp.toml.";

/// Returns an error that stands in for a response of which only the ends were kept, so that only
/// its own call fails.
pub fn too_large(head: &[u8], tail: &[u8]) -> Option<ServerJsonRpcMessage> {
    let id = serde_json::to_value(find_id(head, tail)?).ok()?;
    serde_json::from_value(
        json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -32603, "message": TOO_LARGE } }),
    )
    .ok()
}
