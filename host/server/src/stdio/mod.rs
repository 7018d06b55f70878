//! The stdio transport: one JSON-RPC message a line.

mod waiting;

use std::{io, pin::pin, sync::Arc, thread, time::Duration};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, BufWriter},
    sync::oneshot,
    time::sleep,
};
use zmcp_common::{
    limits::Holder,
    lines::{Line, Lines},
    os,
};
use zmcp_pipeline::Caller;
use zmcp_protocol::{ErrorKind, Incoming, Message, Rejection};

use self::waiting::Waiting;
use crate::{
    Server,
    outbox::{Outbox, OutboxReceiver},
    session::Session,
    trace::Direction,
};

const BUFFER_SIZE: usize = 64 << 10;
/// Workers can start on these while the next are parsed.
const LINES_A_TURN: u32 = 16;
const FULL_QUEUE_CHECK: Duration = Duration::from_millis(100);

/// Returns once stdin or the server has closed and every request is answered, or as soon as the
/// client is gone.
pub fn serve(server: &Arc<Server>) -> BoxFuture<'_, io::Result<()>> {
    // A future is compiled where it is boxed or polled, and the calling crate is not optimized for speed.
    serve_streams(server).boxed()
}

async fn serve_streams(server: &Arc<Server>) -> io::Result<()> {
    let mut streams = os::ServerStreams::default();
    let (stdin, stdout) = (streams.input()?, streams.output()?);
    let (session, (outbox, drain)) = (
        Session::new(),
        Outbox::new(&server.pipeline.buffers, Holder(None)),
    );
    let notifying = server.notify(&session, outbox.clone()).map(Ok);
    let reading = async {
        let mut waiting = Waiting::new(server.limits.buffered_size);
        let read = server
            .closing
            .run_until_cancelled(read(stdin, server, &session, &outbox, &mut waiting))
            .await;
        while let Some(incoming) = waiting.pop() {
            refuse(
                &incoming,
                "The server is stopping, so the request did not run.",
                server,
                &session,
                &outbox,
            )
            .await;
        }
        drop(outbox);
        session.close();
        read.unwrap_or(Ok(()))
    };
    let served = tokio::select! {
        served = async { tokio::try_join!(reading, notifying, write(stdout, server, drain)) } => served.map(drop),
        Ok(()) = client_gone() => Ok(()),
    };
    match served {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
            ) =>
        {
            Ok(())
        }
        served => served,
    }
}

async fn read(
    stdin: impl AsyncRead + Unpin,
    server: &Arc<Server>,
    session: &Arc<Session>,
    outbox: &Outbox,
    waiting: &mut Waiting,
) -> io::Result<()> {
    let limit = server.limits.message_size;
    let lines = Lines::new(BufReader::with_capacity(BUFFER_SIZE, stdin), limit.bytes());
    // As a stream, a line that is half read survives the `select!` below.
    let lines = stream::try_unfold((lines, 0), |(mut lines, mut unyielded)| async move {
        unyielded = if lines.has_more() { unyielded + 1 } else { 0 };
        if unyielded == LINES_A_TURN {
            unyielded = 0;
            tokio::task::yield_now().await;
        }
        io::Result::Ok(lines.next().await?.map(|line| (line, (lines, unyielded))))
    });
    let mut lines = pin!(lines.fuse());
    let caller = || local_caller(server);
    let accept = |incoming, caller: &Caller, admission| {
        outbox.push_when_ready(server.accept(session, caller, incoming, outbox, admission));
    };
    loop {
        let line = if waiting.is_empty() {
            lines.next().await
        } else {
            let admitted = async {
                outbox.room().await;
                Some(server.admit(waiting.first()?, &caller()).await)
            };
            tokio::select! {
                biased;
                Some(admission) = admitted => {
                    accept(waiting.pop().expect("the first was admitted"), &caller(), admission);
                    continue;
                }
                Some(line) = lines.next(), if waiting.has_room() => Some(line),
                () = sleep(FULL_QUEUE_CHECK), if !waiting.has_room() => {
                    // The answer that would make room may be behind these requests, in the unread input.
                    if session.questions.is_any_open() && let Some(incoming) = waiting.pop() {
                        refuse(&incoming, &server.pipeline.buffers.exhausted(), server, session, outbox).await;
                    }
                    continue;
                }
            }
        };
        let Some(line) = line.transpose()? else {
            return Ok(());
        };
        if let Some(trace) = &server.trace {
            match &line {
                Line::Whole(bytes) => trace.record(Direction::In, None, bytes.trim_ascii_end()),
                // Its ends could have half of a secret, which would not be recognized.
                Line::TooLong { .. } => trace.record(
                    Direction::In,
                    None,
                    format!("(a line of more than {limit})").as_bytes(),
                ),
            }
        }
        let (incoming, length) = match line {
            Line::Whole(bytes) if bytes.trim_ascii().is_empty() => continue,
            Line::Whole(bytes) => (server.parse(&bytes), bytes.len()),
            Line::TooLong { head, tail } => (Incoming::too_large(&head, &tail, limit), 0),
        };
        let caller = caller();
        if waiting.is_empty()
            && outbox.has_room()
            && let Ok(admission) = server.try_admit(&incoming, &caller, None)
        {
            accept(incoming, &caller, admission);
            continue;
        }
        let mut needs_reply = false;
        for message in incoming.messages() {
            match message {
                Message::Notification(notification) => {
                    if let Some(id) = notification.cancelled_request() {
                        waiting.cancel(id);
                    }
                }
                Message::Response(_) => {}
                Message::Request(_) | Message::Invalid(_) => needs_reply = true,
            }
        }
        // A revision without batches answers any batch with an error.
        if needs_reply || matches!(incoming, Incoming::Batch(_)) && !outbox.has_room() {
            waiting.push(incoming, length);
        } else {
            let admission = server.admit(&incoming, &caller).await;
            accept(incoming, &caller, admission);
        }
    }
}

fn local_caller(server: &Server) -> Caller {
    Caller::Local(server.auth.borrow().local.clone())
}

/// The replies come before the audit lines, so that they are sent even if this future is dropped.
async fn refuse(
    incoming: &Incoming,
    reason: &str,
    server: &Server,
    session: &Session,
    outbox: &Outbox,
) {
    let error = ErrorKind::Busy.refused(reason);
    for request in incoming.requests() {
        let (id, error) = (Some(request.id.clone()), error.clone());
        outbox.push_buffered(session.refuse(&Rejection { id, error }).json);
    }
    server
        .record_refusal(incoming, &local_caller(server), &error)
        .await;
}

async fn write(
    stdout: impl AsyncWrite + Unpin,
    server: &Server,
    mut drain: OutboxReceiver,
) -> io::Result<()> {
    let mut stdout = BufWriter::with_capacity(BUFFER_SIZE, stdout);
    while let Some(message) = drain.next().await {
        if let Some(trace) = &server.trace {
            trace.record(Direction::Out, None, message.as_ref());
        }
        stdout.write_all(message.as_ref()).await?;
        stdout.write_all(b"\n").await?;
        if drain.is_empty() {
            stdout.flush().await?;
        }
    }
    Ok(())
}

/// A closed stdin alone does not tell a killed client from one that is waiting for its answers.
fn client_gone() -> oneshot::Receiver<()> {
    let (gone, receiver) = oneshot::channel();
    thread::spawn(move || os::wait_until_stdout_is_abandoned().map(|()| gone.send(())));
    receiver
}
