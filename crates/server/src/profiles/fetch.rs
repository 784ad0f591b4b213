//! Reads a document from a file or a web server, within bounds of size and redirects.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{AUTHORIZATION, HOST, LOCATION, USER_AGENT};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::spawn_blocking;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use transport::client::{Connector, Settings};
use url::{Position, Url};

const MAX_BYTES: usize = 2 << 20;
const MAX_REDIRECTS: usize = 5;

/// None holds any part of a URI, or of an answer's body.
#[derive(Debug, thiserror::Error)]
pub(super) enum FetchError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the server answered {0}")]
    Status(StatusCode),
    #[error("the answer is cut off, or is not HTTP")]
    Garbled,
    #[error("it is redirected {0}")]
    Redirect(&'static str),
    #[error(transparent)]
    Tls(#[from] transport::Error),
}

type Result<T> = std::result::Result<T, FetchError>;

pub(super) async fn file(path: &Path) -> Result<Bytes> {
    let path = path.to_owned();
    let read = spawn_blocking(move || {
        // Opening a pipe would wait for a writer.
        if !path.metadata()?.is_file() {
            return Err(FetchError::NotAFile);
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > MAX_BYTES { Err(FetchError::TooLarge) } else { Ok(bytes.into()) }
    });
    read.await.map_err(io::Error::from)?
}

pub(super) async fn http(first: &Url, ca_file: Option<&Path>) -> Result<Bytes> {
    let mut url = first.clone();
    for _ in 0..=MAX_REDIRECTS {
        let credentials = basic_credentials(first).filter(|_| url.origin() == first.origin());
        let location = match get(&url, credentials, ca_file).await? {
            Answer::Document(bytes) => return Ok(bytes),
            Answer::Moved(location) => location,
        };
        let next = url.join(&location).map_err(|_| FetchError::Redirect("to a malformed URI"))?;
        url = match (url.scheme(), next.scheme()) {
            (_, "https") | ("http", "http") => next,
            (_, "http") => return Err(FetchError::Redirect("from HTTPS to HTTP")),
            _ => return Err(FetchError::Redirect("to something other than HTTP")),
        };
    }
    Err(FetchError::Redirect("too many times"))
}

fn basic_credentials(url: &Url) -> Option<String> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let decoded = Vec::from_iter(percent_decode_str(&pair));
    (pair != ":").then(|| format!("Basic {}", BASE64_STANDARD.encode(decoded)))
}

enum Answer {
    Document(Bytes),
    Moved(String),
}

async fn get(url: &Url, credentials: Option<String>, ca_file: Option<&Path>) -> Result<Answer> {
    let mut request = Request::get(&url[Position::BeforePath..Position::AfterQuery])
        .header(HOST, &url[Position::BeforeHost..Position::AfterPort])
        .header(USER_AGENT, format!("tentpeg/{}", model::VERSION));
    if let Some(credentials) = credentials {
        request = request.header(AUTHORIZATION, credentials);
    }
    let request = request.body(Empty::new()).map_err(io::Error::other)?;

    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let stream = TcpStream::connect((host, url.port_or_known_default().unwrap_or(0))).await?;
    if url.scheme() == "http" {
        return exchange(stream, request).await;
    }
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let ca_file = ca_file.map(Path::to_owned);
    let tls = spawn_blocking(move || tls(ca_file)).await.map_err(io::Error::from)??;
    exchange(tls.connect(name, stream).await?, request).await
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<Empty<Bytes>>,
) -> Result<Answer> {
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await;
    let (mut sender, connection) = handshake.map_err(|_| FetchError::Garbled)?;
    let answer = async move {
        let response = sender.send_request(request).await.map_err(|_| FetchError::Garbled)?;
        let (head, body) = response.into_parts();
        match (head.status, head.headers.get(LOCATION)) {
            (StatusCode::OK, _) => match Limited::new(body, MAX_BYTES).collect().await {
                Ok(body) => Ok(Answer::Document(body.to_bytes())),
                Err(cause) if cause.is::<LengthLimitError>() => Err(FetchError::TooLarge),
                Err(_) => Err(FetchError::Garbled),
            },
            (status, Some(to)) if status.is_redirection() => {
                Ok(Answer::Moved(String::from_utf8_lossy(to.as_bytes()).into()))
            }
            (status, _) => Err(FetchError::Status(status)),
        }
    };
    // The connection's errors reach the answer, and its own end is not worth waiting for.
    let mut answer = std::pin::pin!(answer);
    tokio::select! {
        answer = &mut answer => return answer,
        _ = connection => {}
    }
    answer.await
}

/// The roots are read for each connection, so a renewed one is used at once.
fn tls(ca_cert: Option<PathBuf>) -> Result<TlsConnector> {
    let connector = Connector::new(&Settings { ca_cert, ..Settings::default() })?;
    Ok(Arc::new(connector.config()).into())
}
