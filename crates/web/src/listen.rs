//! Takes connections, and closes those that say nothing.

use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

/// How long a connection may take over its next request's headers, idle time included. Go's and
/// Rust's clients drop an idle connection after 90 s, so they never reuse one as it is closed.
const HEADER_TIMEOUT: Duration = Duration::from_secs(100);

/// Accepts connections until it is dropped.
pub async fn serve(listener: TcpListener, router: Router) {
    serve_with(listener, router, HEADER_TIMEOUT).await;
}

async fn serve_with(mut listener: TcpListener, router: Router, header_timeout: Duration) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(header_timeout);
    loop {
        // Unlike the socket's own, this `accept` waits out a lack of descriptors.
        let (socket, _) = Listener::accept(&mut listener).await;
        // Otherwise a frame of a log or a keystroke's echo waits for the one before to be acknowledged.
        if let Err(error) = socket.set_nodelay(true) {
            tracing::debug!(%error, "cannot set TCP_NODELAY");
        }
        let service = TowerToHyperService::new(router.clone());
        tokio::spawn(http.serve_connection(TokioIo::new(socket), service).with_upgrades());
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;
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
        tokio::spawn(serve_with(listener, Router::new().fallback(slow), LIMIT));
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
