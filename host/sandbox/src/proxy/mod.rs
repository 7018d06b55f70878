//! The HTTP proxy through which a worker reaches its list of hosts. HTTPS goes through a `CONNECT`
//! tunnel, so the proxy sees a host's name and never a key or a request.

mod outbound;

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode, Uri,
    body::Incoming,
    client,
    ext::ReasonPhrase,
    header::{self, HeaderValue},
    server,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{self, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use zmcp_common::hosts::HostList;

use self::outbound::{Destination, Failure, Outbound};
use crate::{ConnectionHandler, Denial, DenialHandler, OuterProxies};

/// Each connection takes two of the host's descriptors.
const MAX_CONNECTIONS: usize = 256;
const TUNNEL_BUFFER_SIZE: usize = 32 << 10;
/// How long a tunnel stays open after one end has closed it. A silent server must not hold it forever.
const LINGER_TIME: Duration = Duration::from_secs(30);

pub struct Proxy {
    outbound: Outbound,
    key: String,
    on_denial: DenialHandler,
    stop: CancellationToken,
}

type Reply = Response<Either<Incoming, Full<Bytes>>>;

impl Proxy {
    /// `key` is where the config holds the list, such as `plugins.tickets.network`, for refusals to
    /// name. Cancelling `stop` closes every connection.
    pub fn new(
        hosts: HostList,
        key: String,
        outer: OuterProxies,
        on_denial: DenialHandler,
        stop: CancellationToken,
    ) -> Self {
        Self {
            outbound: Outbound::new(hosts, outer),
            key,
            on_denial,
            stop,
        }
    }

    /// Returns what serves each of the worker's connections, on the current runtime.
    pub fn into_handler(self) -> ConnectionHandler {
        let (proxy, runtime) = (Arc::new(self), Handle::current());
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        Box::new(move |stream| {
            let _runtime = runtime.enter();
            let stream = stream
                .set_nonblocking(true)
                .and_then(|()| TcpStream::from_std(stream));
            let (Ok(stream), Ok(permit)) = (stream, permits.clone().try_acquire_owned()) else {
                (proxy.on_denial)(Denial::TooManyConnections(MAX_CONNECTIONS));
                return false;
            };
            proxy.spawn(proxy.clone().serve(stream, Arc::new(permit)));
            true
        })
    }

    fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    async fn serve(self: Arc<Self>, stream: TcpStream, permit: Arc<OwnedSemaphorePermit>) {
        let answer = service_fn(|request| {
            let (proxy, permit) = (self.clone(), permit.clone());
            async move {
                let reply = proxy.answer(request, permit).await;
                Ok::<_, Infallible>(reply.unwrap_or_else(|failure| proxy.explain(failure)))
            }
        });
        let mut server = server::conn::http1::Builder::new();
        server.preserve_header_case(true).auto_date_header(false);
        // An error here is the worker's to notice.
        let _ = server
            .serve_connection(TokioIo::new(stream), answer)
            .with_upgrades()
            .await;
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        permit: Arc<OwnedSemaphorePermit>,
    ) -> Result<Reply, Failure> {
        let is_tunnel = request.method() == Method::CONNECT;
        let destination = Destination::of(request.uri(), is_tunnel).ok_or(Failure::BadRequest)?;
        // An outer proxy would send a TRACE request back, with its own password in it.
        if request.method() == Method::TRACE {
            return Err(Failure::BadRequest);
        } else if !is_tunnel {
            return self.forward(request, &destination, permit).await;
        }
        let far = destination.connect(&self.outbound).await?.stream;
        self.spawn(async move {
            let _permit = permit;
            if let Ok(near) = hyper::upgrade::on(request).await {
                relay(TokioIo::new(near), far).await;
            }
        });
        Ok(Response::new(Either::Right(Full::default())))
    }

    /// Forwards a plain HTTP request on a connection of its own. The worker's next request on the
    /// same connection may be for another host.
    async fn forward(
        &self,
        mut request: Request<Incoming>,
        to: &Destination,
        permit: Arc<OwnedSemaphorePermit>,
    ) -> Result<Reply, Failure> {
        let connection = to.connect(&self.outbound).await?;
        remove_hop_by_hop_headers(request.headers_mut());
        // One server may answer for many names, and only this one is listed.
        let host = HeaderValue::try_from(to.authority()).map_err(|_| Failure::BadRequest)?;
        request.headers_mut().insert(header::HOST, host);
        let path = request
            .uri()
            .path_and_query()
            .map_or("/", |path| path.as_str());
        let target = match &connection.outer_proxy {
            Some(_) => format!("http://{}{path}", to.authority()),
            None => path.to_owned(),
        };
        *request.uri_mut() = Uri::try_from(target).map_err(|_| Failure::BadRequest)?;
        if let Some(credentials) = connection
            .outer_proxy
            .and_then(|proxy| proxy.basic_auth().cloned())
        {
            request
                .headers_mut()
                .insert(header::PROXY_AUTHORIZATION, credentials);
        }
        let exchange = async {
            let mut client = client::conn::http1::Builder::new();
            client.preserve_header_case(true);
            let (mut sender, driver) = client.handshake(TokioIo::new(connection.stream)).await?;
            self.spawn(async move { (driver.await, permit) });
            sender.send_request(request).await
        };
        let mut response = exchange.await.map_err(|error| to.unreachable(&error))?;
        remove_hop_by_hop_headers(response.headers_mut());
        Ok(response.map(Either::Left))
    }

    fn explain(&self, failure: Failure) -> Reply {
        let key = &self.key;
        let (status, message) = match failure {
            Failure::BadRequest => (
                StatusCode::BAD_REQUEST,
                "zmcp's proxy takes CONNECT, or any request but TRACE with a whole http:// URL"
                    .to_owned(),
            ),
            Failure::Unreachable(message) => (StatusCode::BAD_GATEWAY, message),
            Failure::NotListed { host, port } => {
                let message =
                    format!("zmcp refused {host}:{port}, which is not in `{key}` in zmcp.toml");
                (self.on_denial)(Denial::Host { host, port });
                (StatusCode::FORBIDDEN, message)
            }
            Failure::PrivateAddress { host, address } => {
                let message = format!(
                    "zmcp refused {host}, because its address {address} is private and is not in `{key}` in zmcp.toml"
                );
                (self.on_denial)(Denial::PrivateAddress { host, address });
                (StatusCode::FORBIDDEN, message)
            }
        };
        let mut reply = Response::new(Either::Right(Full::from(format!("{message}\n"))));
        *reply.status_mut() = status;
        // When a tunnel is refused, clients show at most the status line.
        if let Ok(reason) = ReasonPhrase::try_from(message) {
            reply.extensions_mut().insert(reason);
        }
        reply
    }
}

async fn relay(near: impl AsyncRead + AsyncWrite, mut far: TcpStream) {
    async fn pump(from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
        let _ = io::copy_buf(
            &mut BufReader::with_capacity(TUNNEL_BUFFER_SIZE, from),
            &mut to,
        )
        .await;
        let _ = to.shutdown().await;
    }
    let ((from_near, to_near), (from_far, to_far)) = (io::split(near), far.split());
    let (outward, inward) = (pump(from_near, to_far), pump(from_far, to_near));
    tokio::pin!(outward, inward);
    let _ = tokio::select! {
        () = &mut outward => timeout(LINGER_TIME, inward).await,
        () = &mut inward => timeout(LINGER_TIME, outward).await,
    };
}

/// hyper frames each body anew, so it needs `Transfer-Encoding` to stay.
fn remove_hop_by_hop_headers(headers: &mut HeaderMap) {
    for name in [
        "connection",
        "keep-alive",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "upgrade",
    ] {
        headers.remove(name);
    }
}
