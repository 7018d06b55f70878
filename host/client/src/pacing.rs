//! Bounds the memory that a server's messages use. An oversized message is replaced by an error,
//! and a large one is not read until earlier results have been passed on (backpressure).

use std::sync::Arc;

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
        let fits = |buffers: &Arc<Buffers>| {
            ParseCost::of(message)
                .fits(Size(buffers.size.0 / 2))
                .is_ok()
        };
        if self.buffers.as_ref().is_none_or(fits) {
            return serde_json::from_slice(message).ok();
        }
        let end = END_SIZE.min(message.len());
        too_large(&message[..end], &message[message.len() - end..])
    }

    /// Applies backpressure to an HTTP body, and cuts it off if a message in it is too large. In an
    /// event stream each line is a message. Any other body is one message.
    pub fn pace<E, S: Stream<Item = Result<Bytes, E>> + Unpin>(
        &self,
        body: S,
        is_event_stream: bool,
    ) -> impl Stream<Item = Result<Bytes, E>> + use<E, S> {
        let start = (self.clone(), body, 0, None::<OwnedSemaphorePermit>);
        stream::unfold(
            start,
            move |(pacer, mut body, mut length, mut permit)| async move {
                if length > pacer.max_message() {
                    return None;
                } else if length <= SMALL_MESSAGE {
                    permit = None;
                } else if permit.is_none() {
                    permit = pacer.large_reads.clone().acquire_owned().await.ok();
                    pacer.wait_for_room(length).await;
                }
                let chunk = body.next().await?;
                let bytes = chunk.as_deref().unwrap_or_default();
                length = match memchr::memrchr(b'\n', bytes).filter(|_| is_event_stream) {
                    Some(line_end) => bytes.len() - line_end,
                    None => length + bytes.len(),
                };
                Some((chunk, (pacer, body, length, permit)))
            },
        )
    }
}

/// Builds an error response to replace an oversized one, so that only its own call fails. `head`
/// and `tail` are the two ends of the original, which are searched for its id.
pub fn too_large(head: &[u8], tail: &[u8]) -> Option<ServerJsonRpcMessage> {
    let message =
        "The result is too large to hold in memory (`limits.buffered_size` in zmcp.toml).";
    let id = serde_json::to_value(find_id(head, tail)?).ok()?;
    serde_json::from_value(
        json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -32603, "message": message } }),
    )
    .ok()
}
