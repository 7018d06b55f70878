//! Accepts connections, bounds their number and their slowness, and closes them gracefully.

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
/// Also the most that a request's headers may take.
const BUFFER_SIZE: usize = 64 << 10;
/// How many connections past the limit are told so at one time. More are just closed.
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

/// Returns once the server has closed and the last connection has.
pub async fn serve(
    listener: std::net::TcpListener,
    router: Router,
    server: &Arc<Server>,
) -> io::Result<()> {
    let (listener, limit) = (TcpListener::from_std(listener)?, server.limits.connections);
    // The rest is for workers, watches and files.
    os::allow_open_files((limit.get() + REFUSALS_AT_ONCE + 4096) as u64);
    let (places, refusals) = (
        Arc::new(Semaphore::new(limit.get())),
        Arc::new(Semaphore::new(REFUSALS_AT_ONCE)),
    );
    let (connections, unsent) = (TaskTracker::new(), Unsent::default());
    let take = |mut stream: TcpStream| {
        let (router, server, unsent) = (router.clone(), server.clone(), unsent.clone());
        if let Ok(place) = places.clone().try_acquire_owned() {
            connections.spawn(async move {
                converse(&mut stream, router, &server, unsent).await;
                server.closing.run_until_cancelled(linger(stream)).await;
                drop(place);
            });
        } else if let Ok(place) = refusals.clone().try_acquire_owned() {
            tokio::spawn(async move {
                // A client takes an answer that comes before its request for a broken connection.
                let _ = timeout(LINGER_TIME, stream.peek(&mut [0])).await;
                let _ = stream
                    .write_all(too_many(limit.reached("connections")).as_bytes())
                    .await;
                linger(stream).await;
                drop(place);
            });
        }
    };
    while let Some(accepted) = server.closing.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => take(stream),
            // Most likely out of descriptors, which trying again at once would not mend.
            Err(_) => sleep(Duration::from_millis(50)).await,
        }
    }
    // The system has already told these clients that they are connected.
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

async fn converse(stream: &mut TcpStream, router: Router, server: &Server, unsent: Unsent) {
    let patience = server.limits.request_timeout.0;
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
            .header_read_timeout(patience)
            .max_buf_size(BUFFER_SIZE)
            .serve_connection(TokioIo::new(stream), service)
    );
    // An error is the client's going away or being too slow.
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

/// Closing a socket with unread input resets it, and a client that is still sending would never
/// see why it was refused.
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
