//! HTTP requests and their redirects, over connections that are kept for the next.

use std::error::Error;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, HOST, LOCATION, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::{TlsConnector, rustls};
use url::{Origin, Position, Url};

use super::Registries;
use super::proxy::Proxy;
use super::tls::Trust;
use crate::error::{PullError, Result};
use crate::lock;
use crate::patience::Patience;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the preferred family of addresses has to itself, as RFC 8305 suggests.
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_REDIRECTS: usize = 10;

type Sender = SendRequest<Full<Bytes>>;

#[derive(Clone)]
pub(super) struct Call {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Call {
    pub fn authorized(&self, value: HeaderValue) -> Self {
        let mut call = self.clone();
        call.headers.insert(AUTHORIZATION, value);
        call
    }
}

pub(super) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Where it came from, after any redirects.
    pub url: Url,
    body: Incoming,
    stall_timeout: Duration,
}

/// Serves one registry, with the token server and the stores that it sends its clients to.
pub(super) struct Transport<'a> {
    registries: &'a Registries,
    pub trust: Trust,
    tls: OnceLock<Result<TlsConnector>>,
    connections: Mutex<Vec<(Origin, Sender)>>,
}

impl<'a> Transport<'a> {
    pub fn new(registries: &'a Registries, trust: Trust) -> Self {
        Self { registries, trust, tls: OnceLock::new(), connections: Mutex::default() }
    }

    /// Follows redirects, but for a POST. Credentials go no further than the first origin.
    pub fn send(&self, mut call: Call, patience: &Patience) -> Result<Answer> {
        for _ in 0..=MAX_REDIRECTS {
            let answer = patience.wait(self.exchange(&call))??;
            let is_moved = answer.status.is_redirection() && call.method != Method::POST;
            let Some(location) = answer.headers.get(LOCATION).filter(|_| is_moved) else {
                return Ok(answer);
            };
            let location = String::from_utf8_lossy(location.as_bytes());
            let next = self.referral(&call.url, &location, "redirect")?;
            if next.origin() != call.url.origin() {
                call.headers.remove(AUTHORIZATION);
            }
            call.url = next;
        }
        Err(PullError::unusable(host_name(&call.url), "it redirects too many times"))
    }

    /// Where `from` sends its client, unless that would give up TLS.
    pub fn referral(&self, from: &Url, to: &str, what: &str) -> Result<Url> {
        let unusable = |why| PullError::unusable(format!("the {what} of {}", host_name(from)), why);
        let to = from.join(to).map_err(|_| unusable("it is not a URL"))?;
        match (from.scheme(), to.scheme()) {
            (_, "https") | ("http", "http") => Ok(to),
            (_, "http") if self.trust.is_insecure || (is_loopback(from) && is_loopback(&to)) => {
                Ok(to)
            }
            _ => Err(unusable("it leads away from HTTPS")),
        }
    }

    async fn exchange(&self, call: &Call) -> Result<Answer> {
        let (url, proxy) = (&call.url, self.registries.proxies.route(&call.url)?);
        loop {
            let kept = self.kept_connection(url);
            let is_kept = kept.is_some();
            let mut sender = match kept {
                Some(sender) => sender,
                None => timeout(CONNECT_TIMEOUT, self.connect(url, proxy.as_ref()))
                    .await
                    .map_err(|_| silent(url, CONNECT_TIMEOUT))??,
            };
            let stall_timeout = self.registries.stall_timeout;
            let sent = timeout(stall_timeout, sender.send_request(request(call, proxy.as_ref())?));
            match sent.await.map_err(|_| silent(url, stall_timeout))? {
                Ok(response) => {
                    lock(&self.connections).push((url.origin(), sender));
                    let (head, body) = response.into_parts();
                    let (status, headers, url) = (head.status, head.headers, url.clone());
                    return Ok(Answer { status, headers, url, body, stall_timeout });
                }
                // A server may close an idle connection at any moment.
                Err(_) if is_kept => {}
                Err(error) => return Err(failure(url, &error)),
            }
        }
    }

    fn kept_connection(&self, url: &Url) -> Option<Sender> {
        let (mut all, wanted) = (lock(&self.connections), url.origin());
        all.retain(|(_, sender)| !sender.is_closed());
        let place =
            all.iter().position(|(origin, sender)| *origin == wanted && sender.is_ready())?;
        Some(all.swap_remove(place).1)
    }

    async fn connect(&self, url: &Url, proxy: Option<&Proxy>) -> Result<Sender> {
        let stream = dial(url, proxy).await.map_err(|error| match proxy {
            Some(Proxy(proxy)) => PullError::Unreachable {
                host: format!("{} through the proxy {}", host_name(url), host_name(proxy)),
                cause: error.to_string(),
            },
            None => failure(url, &error),
        })?;
        if url.scheme() == "http" {
            return speak_http(url, stream).await;
        }
        let tls = self.tls.get_or_init(|| self.trust.connector()).clone()?;
        let name = ServerName::try_from(bare_host(url).to_owned());
        let name = name.map_err(|error| PullError::unusable(host_name(url), error))?;
        speak_http(url, tls.connect(name, stream).await.map_err(|it| failure(url, &it))?).await
    }
}

impl Answer {
    /// The next piece of its body, or `None` at the end.
    pub fn chunk(&mut self, patience: &Patience) -> Result<Option<Bytes>> {
        let Self { url, body, stall_timeout, .. } = self;
        loop {
            let frame = patience.wait(async { timeout(*stall_timeout, body.frame()).await })?;
            let Some(frame) = frame.map_err(|_| silent(url, *stall_timeout))? else {
                return Ok(None);
            };
            if let Ok(data) = frame.map_err(|error| failure(url, &error))?.into_data() {
                return Ok(Some(data));
            }
        }
    }

    pub fn read_all(&mut self, what: &str, limit: usize, patience: &Patience) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        while let Some(chunk) = self.chunk(patience)? {
            if all.len() + chunk.len() > limit {
                return Err(too_large(what, limit));
            }
            all.extend_from_slice(&chunk);
        }
        Ok(all)
    }

    /// Whether it came from the origin of `url`.
    pub fn is_from(&self, url: &Url) -> bool {
        self.url.origin() == url.origin()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

pub(super) fn too_large(what: &str, limit: usize) -> PullError {
    PullError::unusable(what, format!("it is larger than the limit of {} MiB", limit >> 20))
}

async fn dial(url: &Url, proxy: Option<&Proxy>) -> io::Result<TcpStream> {
    let peer = proxy.map_or(url, |proxy| &proxy.0);
    let port = peer.port_or_known_default().unwrap_or_default();
    let mut stream = race_families(lookup_host((bare_host(peer), port)).await?.collect()).await?;
    stream.set_nodelay(true)?;
    if let Some(proxy) = proxy.filter(|_| url.scheme() == "https") {
        proxy.tunnel(&mut stream, url).await?;
    }
    Ok(stream)
}

/// Many hosts have an IPv6 route that leads nowhere, so neither family waits for the other to fail.
async fn race_families(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let prefers_ipv6 = addresses.first().is_some_and(SocketAddr::is_ipv6);
    let (preferred, others): (Vec<_>, Vec<_>) =
        addresses.into_iter().partition(|address| address.is_ipv6() == prefers_ipv6);
    let first = TcpStream::connect(preferred.as_slice());
    if others.is_empty() {
        return first.await;
    }
    let second = async {
        tokio::time::sleep(HEAD_START).await;
        TcpStream::connect(others.as_slice()).await
    };
    tokio::pin!(first, second);
    tokio::select! {
        stream = &mut first => if stream.is_ok() { stream } else { second.await },
        stream = &mut second => if stream.is_ok() { stream } else { first.await },
    }
}

async fn speak_http(
    url: &Url,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> Result<Sender> {
    let (sender, connection) =
        handshake(TokioIo::new(stream)).await.map_err(|error| failure(url, &error))?;
    // Its errors reach the request or the body that they cut short.
    tokio::spawn(connection);
    Ok(sender)
}

fn request(call: &Call, proxy: Option<&Proxy>) -> Result<Request<Full<Bytes>>> {
    let (host, path) =
        (host_name(&call.url), &call.url[Position::BeforePath..Position::AfterQuery]);
    let mut request = Request::builder()
        .method(&call.method)
        .uri(path)
        .header(HOST, &host)
        .header(USER_AGENT, format!("tentpeg/{}", model::VERSION));
    if let Some(proxy) = proxy.filter(|_| call.url.scheme() == "http") {
        request = request.uri(format!("http://{host}{path}"));
        if let Some(login) = proxy.authorization() {
            request = request.header(PROXY_AUTHORIZATION, login);
        }
    }
    let request = request.body(Full::new(call.body.clone()));
    let mut request = request.map_err(|it| PullError::unusable(format!("a URL of {host}"), it))?;
    request.headers_mut().extend(call.headers.clone());
    Ok(request)
}

pub(super) fn header_value(text: &str) -> Result<HeaderValue> {
    HeaderValue::from_str(text).map_err(|_| PullError::unusable("a token", "no header can hold it"))
}

/// Names the deepest cause, which is the one that says something.
fn failure(url: &Url, error: &(dyn Error + 'static)) -> PullError {
    let host = host_name(url);
    let cause = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    let inner = cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
    match inner.and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(_)) => PullError::NotTls { host },
        Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)) => {
            let cause = "its certificate is from an unknown authority, which `ca_file` can name";
            PullError::Tls { host, cause: cause.to_owned() }
        }
        Some(error) if !may_pass(error) => PullError::Tls { host, cause: cause.to_string() },
        _ => PullError::Unreachable { host, cause: cause.to_string() },
    }
}

/// A damaged record, a server in trouble, or a clock that has yet to be set after a boot.
fn may_pass(error: &rustls::Error) -> bool {
    use rustls::CertificateError::NotValidYetContext;
    matches!(
        error,
        rustls::Error::DecryptError
            | rustls::Error::AlertReceived(rustls::AlertDescription::InternalError)
            | rustls::Error::InvalidCertificate(NotValidYetContext { .. })
    )
}

fn silent(url: &Url, time: Duration) -> PullError {
    PullError::Unreachable { host: host_name(url), cause: format!("it sent nothing for {time:?}") }
}

/// `HOST[:PORT]`. The rest of a URL may hold a signature.
pub(super) fn host_name(url: &Url) -> String {
    url[Position::BeforeHost..Position::AfterPort].to_owned()
}

pub(super) fn bare_host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

pub(super) fn is_loopback(url: &Url) -> bool {
    let host = bare_host(url);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_other_family_is_tried_too() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let open = listener.local_addr().unwrap();
        let stream = race_families(vec!["[::1]:0".parse().unwrap(), open]).await.unwrap();
        assert_eq!(stream.peer_addr().unwrap(), open);
    }
}
