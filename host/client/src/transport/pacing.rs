//! Bounds the memory that a server's messages use. An oversized message is replaced by an error,
//! and a large one is not read until earlier results have been passed on (backpressure).

use std::{mem, sync::Arc};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use zmcp_common::{
    limits::{Buffers, SMALL_MESSAGE},
    units::Size,
};
use zmcp_protocol::ParseCost;

use super::web;
use crate::{
    RequestError,
    message::{self, Message},
};

/// Over HTTP each response has its own connection. This limits how many large ones are read at
/// once.
const LARGE_READS_AT_ONCE: usize = 2;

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

    /// Returns the size limit for one message. It is a fraction of the memory budget, because a
    /// message is copied several times on its way through.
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

    /// Returns no messages if the bytes are not JSON-RPC. A response with too many values to parse is
    /// replaced by an error.
    pub fn parse(&self, bytes: &[u8]) -> Vec<Message> {
        match &self.buffers {
            Some(buffers) if ParseCost::of(bytes).fits(buffers.size).is_err() => {
                Vec::from_iter(message::in_place_of(bytes, RequestError::TooLarge))
            }
            _ => message::parse(bytes),
        }
    }

    /// Paces an HTTP body, and fails if one message in it is too large. In an event stream a blank
    /// line ends each message. Any other body is one message.
    pub fn pace(
        &self,
        response: reqwest::Response,
        is_event_stream: bool,
    ) -> impl Stream<Item = Result<Bytes, RequestError>> + use<> {
        let start = (self.clone(), response.bytes_stream(), Progress::default());
        stream::try_unfold(start, move |(pacer, mut body, mut progress)| async move {
            if progress.length > pacer.max_message() {
                return Err(RequestError::TooLarge);
            } else if progress.length <= SMALL_MESSAGE {
                progress.turn = None;
            } else if progress.turn.is_none() {
                progress.turn = pacer.large_reads.clone().acquire_owned().await.ok();
                pacer.wait_for_room(progress.length).await;
            }
            let Some(chunk) = body.next().await else {
                return Ok(None);
            };
            let chunk = chunk.map_err(|error| web::describe(&error))?;
            progress.add(&chunk, is_event_stream);
            Ok(Some((chunk, (pacer, body, progress))))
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
