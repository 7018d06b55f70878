//! Accepts connections, applies the connection limit and timeouts, and closes them gracefully.

use std::{io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::Router;
use futures_util::TryFutureExt;
use hyper::{
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpSocket, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::task::TaskTracker;
use zmcp_common::os;
use zmcp_pipeline::Reply;
use zmcp_protocol::{ErrorKind, Revision};

use super::stall::{StallGuard, Unsent};
use crate::Server;

const BACKLOG: u32 = 1024;
/// This is also the size limit for a request's headers.
const BUFFER_SIZE: usize = 64 << 10;
/// How many connections over the limit can be sent a 503 at once. Any more are just closed.
const REFUSALS_AT_ONCE: usize = 256;
/// Once the server is closing, a request that was already on its way has this long to arrive.
const GRACE_TIME: Duration = Duration::from_millis(250);
const LINGER_TIME: Duration = Duration::from_secs(2);

pub fn listen(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    // Lets a restart bind while the last run's connections are still closing.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)?.into_std()
}

/// Returns once the server is closing and the last connection has closed.
pub async fn serve(
    listener: std::net::TcpListener,
    router: Router,
    server: &Arc<Server>,
) -> io::Result<()> {
    let (listener, limit) = (TcpListener::from_std(listener)?, server.limits.connections);
    // The extra 4096 descriptors are for workers, watches and files.
    os::allow_open_files((limit.get() + REFUSALS_AT_ONCE + 4096) as u64);
    let (permits, refusals) = (
        Arc::new(Semaphore::new(limit.get())),
        Arc::new(Semaphore::new(REFUSALS_AT_ONCE)),
    );
    let (connections, unsent) = (TaskTracker::new(), Unsent::default());
    let take = |mut stream: TcpStream| {
        let (router, server, unsent) = (router.clone(), server.clone(), unsent.clone());
        if let Ok(permit) = permits.clone().try_acquire_owned() {
            connections.spawn(async move {
                serve_connection(&mut stream, router, &server, unsent).await;
                server.closing.run_until_cancelled(linger(stream)).await;
                drop(permit);
            });
        } else if let Ok(permit) = refusals.clone().try_acquire_owned() {
            tokio::spawn(async move {
                // Wait for the request: clients treat an earlier response as a broken connection.
                let _ = timeout(LINGER_TIME, stream.peek(&mut [0])).await;
                let _ = stream
                    .write_all(too_many(limit.reached("connections")).as_bytes())
                    .await;
                linger(stream).await;
                drop(permit);
            });
        }
    };
    while let Some(accepted) = server.closing.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => take(stream),
            // Probably out of file descriptors, so retrying at once would not help.
            Err(_) => sleep(Duration::from_millis(50)).await,
        }
    }
    // Serve the accept backlog too: the kernel has already completed those connections.
    let listener = listener.into_std()?;
    let waiting: Vec<_> = listener
        .incoming()
        .map_while(Result::ok)
        .take(BACKLOG as usize)
        .collect();
    drop(listener);
    for stream in waiting {
        stream
            .set_nonblocking(true)
            .and_then(|()| TcpStream::from_std(stream))
            .into_iter()
            .for_each(take);
    }
    connections.close();
    connections.wait().await;
    Ok(())
}

async fn serve_connection(stream: &mut TcpStream, router: Router, server: &Server, unsent: Unsent) {
    let header_timeout = server.limits.request_timeout.0;
    let _ = stream.set_nodelay(true);
    let stream = StallGuard::new(stream, &server.limits, unsent);
    let routes = TowerToHyperService::new(router);
    let service = service_fn(|request| {
        routes.call(request).map_ok(|mut response| {
            if server.closing.is_cancelled() {
                response
                    .headers_mut()
                    .insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(header_timeout)
            .max_buf_size(BUFFER_SIZE)
            .serve_connection(TokioIo::new(stream), service)
    );
    // Ignore errors, which mean that the client disconnected or timed out.
    if server
        .closing
        .run_until_cancelled(connection.as_mut())
        .await
        .is_none()
        && timeout(GRACE_TIME, connection.as_mut()).await.is_err()
    {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

/// Closes the write side and discards remaining input. Closing a socket with unread input resets
/// it, and a client that is still sending would never see why it was refused.
async fn linger(mut stream: TcpStream) {
    if stream.shutdown().await.is_ok() {
        let _ = timeout(
            LINGER_TIME,
            tokio::io::copy(&mut stream, &mut tokio::io::sink()),
        )
        .await;
    }
}

fn too_many(message: String) -> String {
    let body = Reply::error(None, &ErrorKind::Busy.refused(message), Revision::LATEST)
        .json
        .text;
    let headers = "retry-after: 1\r\nconnection: close\r\ncontent-type: application/json";
    format!(
        "HTTP/1.1 503 Service Unavailable\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}
