//! Takes connections, and closes those that say nothing.

use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use transport::{Listener, Protocol};

use crate::access::task_api::FromTask;

/// How long a connection may take over its next request's headers, idle time included. Go's and
/// Rust's clients drop an idle connection after 90 s, so they never reuse one as it is closed.
const HEADER_TIMEOUT: Duration = Duration::from_secs(100);

/// Marks a request that came over TLS.
#[derive(Clone, Copy)]
pub struct Secure;

/// Accepts connections until it is dropped.
pub async fn serve(listener: impl Into<Listener>, router: Router) {
    serve_with(listener.into(), router, HEADER_TIMEOUT).await;
}

/// Serves the sockets of a node's tasks until it is dropped.
pub async fn serve_tasks(node: node::Handle, router: Router) {
    let routes = TowerToHyperService::new(router.layer(Extension(FromTask)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    while let Some(node::TaskConnection { stream, seat }) = node.task_connection().await {
        let served = http.serve_connection(TokioIo::new(stream), routes.clone()).with_upgrades();
        tokio::spawn(async move { drop((served.await, seat)) });
    }
}

async fn serve_with(mut listener: Listener, router: Router, header_timeout: Duration) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(header_timeout);
    loop {
        let socket = listener.accept(Protocol::Http).await;
        let (is_secure, routes) = (socket.is_secure(), TowerToHyperService::new(router.clone()));
        let service = service_fn(move |mut request: http::Request<hyper::body::Incoming>| {
            if is_secure {
                request.extensions_mut().insert(Secure);
            }
            routes.call(request)
        });
        tokio::spawn(http.serve_connection(TokioIo::new(socket), service).with_upgrades());
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream};
    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test]
    async fn headers_have_a_time_limit_and_answers_have_none() {
        const LIMIT: Duration = Duration::from_millis(100);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let slow = async || {
            sleep(3 * LIMIT).await;
            "late"
        };
        tokio::spawn(serve_with(listener.into(), Router::new().fallback(slow), LIMIT));
        let until_closed = async |sent: &str| {
            let (mut socket, mut answer) =
                (TcpStream::connect(address).await.unwrap(), String::new());
            socket.write_all(sent.as_bytes()).await.unwrap();
            timeout(300 * LIMIT, socket.read_to_string(&mut answer)).await.unwrap().unwrap();
            answer
        };
        assert_eq!(until_closed("").await, "");
        assert_eq!(until_closed("GET / HTTP/1.1\r\nHost: a").await, "");
        assert!(until_closed("GET / HTTP/1.1\r\nHost: a\r\n\r\n").await.ends_with("late"));
    }
}
