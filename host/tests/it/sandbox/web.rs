//! Web servers and a proxy on loopback, for plugins to reach.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub struct Server {
    pub port: u16,
    /// The head of each request so far.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Answers with a request's own body, or with `served` if it has none.
    pub fn plain() -> Self {
        Self::start(|stream, record| answer(stream, record))
    }

    /// Like [`Server::plain`], over TLS. Also returns the certificate of its authority.
    pub fn secure() -> (Self, String) {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        authority
            .distinguished_name
            .push(DnType::CommonName, "The test's authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let mut own = CertificateParams::new(["localhost", "127.0.0.1"].map(String::from)).unwrap();
        own.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().unwrap();
        let chain = vec![own.signed_by(&key, &authority).unwrap().into()];
        #[allow(deprecated, reason = "only for its lack of post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key.into());
        let config = Arc::new(config.unwrap());
        let server = Self::start(move |stream, record| {
            answer(
                StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream),
                record,
            )
        });
        (server, authority.pem())
    }

    /// A company's proxy. It answers plain requests itself, and tunnels every `CONNECT` to `port`.
    pub fn proxy_to(port: u16) -> Self {
        Self::start(move |mut near, record| {
            let mut start = [0];
            near.peek(&mut start)?;
            if start != *b"C" {
                return answer(near, record);
            }
            record(read_head(&mut BufReader::new(&near))?);
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            let far = TcpStream::connect(("127.0.0.1", port))?;
            thread::scope(|scope| {
                scope.spawn(|| io::copy(&mut &far, &mut &near));
                io::copy(&mut &near, &mut &far).map(drop)
            })
        })
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    fn start(
        serve: impl Fn(TcpStream, &dyn Fn(String)) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, requests) = (
            listener.local_addr().unwrap().port(),
            Arc::<Mutex<Vec<String>>>::default(),
        );
        let shared = Arc::new((serve, requests.clone()));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || {
                    shared.0(stream, &|head| shared.1.lock().unwrap().push(head))
                });
            }
        });
        Self { port, requests }
    }
}

fn answer(stream: impl Read + Write, record: &dyn Fn(String)) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let head = read_head(&mut stream)?;
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        let mut body = length.map_or(b"served".to_vec(), |length| vec![0; length]);
        if length.is_some() {
            stream.read_exact(&mut body)?;
        }
        record(head);
        write!(
            stream.get_mut(),
            "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n",
            body.len()
        )?;
        stream.get_mut().write_all(&body)?;
    }
}

fn read_head(stream: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}
