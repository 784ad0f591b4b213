//! A web server on loopback, which serves a directory.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned, crypto};

/// Of `me:hunter2`.
const LOGIN: &str = "basic bwu6ahvudgvymg==";

/// `/to/URL` redirects, `/hang` never answers, and what is under `/private/` needs a login.
#[derive(Clone)]
pub struct Server {
    pub address: String,
    root: PathBuf,
    /// The head of each, in lower case.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub fn plain() -> Self {
        Self::start(None)
    }

    /// With a certificate that nobody has signed.
    pub fn with_tls() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
        #[expect(deprecated, reason = "ring only lacks a post-quantum key exchange")]
        let builder = ServerConfig::builder_with_provider(crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        Self::start(Some(
            builder.with_single_cert(vec![made.cert.der().clone()], key).unwrap().into(),
        ))
    }

    fn start(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let server = Self { address, root: testkit::scratch(), requests: Arc::default() };
        let own = server.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (own, tls) = (own.clone(), tls.clone());
                thread::spawn(move || match tls {
                    Some(tls) => {
                        own.answer(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream))
                    }
                    None => own.answer(stream),
                });
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    fn answer(&self, mut stream: impl Read + Write) {
        let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
        let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
        let Some(path) = head.split([' ', '?']).nth(1) else { return };
        self.requests.lock().unwrap().push(head.to_lowercase());
        let (status, body) = match (path.strip_prefix("/to/"), fs::read(self.root.join(&path[1..])))
        {
            _ if path.starts_with("/hang") => return drop(stream.read(&mut [0])),
            _ if path.starts_with("/private/") && !head.to_lowercase().contains(LOGIN) => {
                ("401 No\r\nWWW-Authenticate: Basic realm=\"x\"".to_owned(), Vec::new())
            }
            (Some(url), _) => {
                (format!("302 Found\r\nLocation: {}", url.replace('~', "//")), Vec::new())
            }
            (None, Ok(body)) => ("200 OK".to_owned(), body),
            (None, Err(_)) => ("404 Not Found".to_owned(), Vec::new()),
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
            body.len()
        );
        let _ = stream.write_all(&[head.as_bytes(), &body].concat()).and_then(|()| stream.flush());
    }
}
