//! The stdio transport: one JSON-RPC message a line.

use std::{io, sync::Arc, thread};

use futures_util::FutureExt;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, BufWriter},
    sync::oneshot,
};

use crate::{
    protocol::{Incoming, Line, Lines},
    server::{Drain, Outbox, Server, Session},
    sys,
};

const BUFFER_SIZE: usize = 64 << 10;
/// Workers can start on these while the next are parsed.
const LINES_A_TURN: u32 = 16;

/// Returns once stdin or the server has closed and every request is answered, or as soon as the
/// client is gone.
pub async fn serve(server: &Arc<Server>) -> io::Result<()> {
    let mut streams = sys::ServerStreams::default();
    let (stdin, stdout) = (streams.input()?, streams.output()?);
    let (session, (outbox, drain)) = (Session::new(), Outbox::new());
    let notifying = server.notify(&session, outbox.clone()).map(Ok);
    let reading = async {
        let read = server
            .closing
            .run_until_cancelled(read(stdin, server, &session, outbox))
            .await;
        session.close();
        read.unwrap_or(Ok(()))
    };
    let served = tokio::select! {
        served = async { tokio::try_join!(reading, notifying, write(stdout, drain)) } => served.map(drop),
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
    outbox: Outbox,
) -> io::Result<()> {
    let limit = server.limits.message_size;
    let mut lines = Lines::new(BufReader::with_capacity(BUFFER_SIZE, stdin), limit.bytes());
    let mut unyielded = 0;
    while let Some(line) = lines.next().await? {
        let incoming = match line {
            Line::Whole(bytes) if bytes.trim_ascii().is_empty() => continue,
            Line::Whole(bytes) => server.parse(&bytes),
            Line::TooLong { head, tail } => Incoming::too_large(&head, &tail, limit),
        };
        outbox.room().await;
        let admission = server.admit(&incoming).await;
        outbox.push_when_ready(server.accept(
            session,
            &server.local_caller(),
            incoming,
            &outbox,
            admission,
        ));
        unyielded = if lines.has_more() { unyielded + 1 } else { 0 };
        if unyielded == LINES_A_TURN {
            unyielded = 0;
            tokio::task::yield_now().await;
        }
    }
    Ok(())
}

async fn write(stdout: impl AsyncWrite + Unpin, mut drain: Drain) -> io::Result<()> {
    let mut stdout = BufWriter::with_capacity(BUFFER_SIZE, stdout);
    while let Some(message) = drain.next().await {
        stdout.write_all(message.as_bytes()).await?;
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
    thread::spawn(move || sys::wait_until_stdout_is_abandoned().map(|()| gone.send(())));
    receiver
}
