//! A check by one request in HTTP/1.1. As in Nomad, any status below 400 passes.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HOST, HeaderName, HeaderValue, LOCATION, USER_AGENT};
use hyper::{Method, Request, Response, StatusCode};
use model::{Health, HttpCheck};
use reconcile::{Aim, Reading};
use url::{Position, Url};

use super::{Error, MAX_OUTPUT_BYTES, dial, passing, reading};

const MAX_REDIRECTS: usize = 10;

struct Hop {
    url: Url,
    method: Method,
    body: Bytes,
}

enum Answer {
    Final(Reading),
    Redirect(Url, StatusCode),
}

pub(super) async fn check(aim: &Aim, check: &HttpCheck) -> Result<Reading, Error> {
    let mut hop = first_hop(aim, check)?;
    for _ in 0..=MAX_REDIRECTS {
        let request = request(aim, check, &hop)?;
        let stream = dial::open(aim, check.tls.as_ref(), "http/1.1").await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        let exchange =
            async { Ok::<_, Error>(answer(&hop.url, sender.send_request(request).await?).await) };
        hop = match dial::over(connection, exchange).await? {
            Answer::Final(reading) => return Ok(reading),
            Answer::Redirect(
                url,
                StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT,
            ) => Hop { url, ..hop },
            Answer::Redirect(url, _) => Hop { url, method: Method::GET, body: Bytes::new() },
        };
    }
    Err(Error::Answer(format!("redirected more than {MAX_REDIRECTS} times")))
}

fn first_hop(aim: &Aim, check: &HttpCheck) -> Result<Hop, Error> {
    let scheme = if check.tls.is_some() { "https" } else { "http" };
    let path = check.path.strip_prefix('/').unwrap_or(&check.path);
    let url = format!("{scheme}://{}/{path}", dial::authority(aim));
    let method = if check.method.is_empty() { "GET" } else { &check.method };
    Ok(Hop {
        url: url.parse().map_err(|_| Error::Request("address or path"))?,
        method: method.to_ascii_uppercase().parse().map_err(|_| Error::Request("method"))?,
        body: check.body.clone().into(),
    })
}

fn request(aim: &Aim, check: &HttpCheck, hop: &Hop) -> Result<Request<Full<Bytes>>, Error> {
    let mut request = Request::new(Full::new(hop.body.clone()));
    let target = &hop.url[Position::BeforePath..Position::AfterQuery];
    *request.uri_mut() = target.parse().map_err(|_| Error::Request("path"))?;
    *request.method_mut() = hop.method.clone();
    let value =
        |text: &str| HeaderValue::from_bytes(text.as_bytes()).map_err(|_| Error::Request("header"));
    let headers = request.headers_mut();
    for (name, values) in &check.headers {
        let name: HeaderName = name.parse().map_err(|_| Error::Request("header"))?;
        for text in values {
            headers.append(&name, value(text)?);
        }
    }
    let agent = format!("Tentpeg/{} (health check)", model::VERSION);
    headers.entry(HOST).or_insert(value(&dial::authority(aim))?);
    headers.entry(USER_AGENT).or_insert(value(&agent)?);
    headers.entry(CONNECTION).or_insert(value("close")?);
    Ok(request)
}

/// A redirect is followed only within the service, since the node contacts nothing that it was not
/// told to. One that leads elsewhere shows a service that is alive.
async fn answer(asked: &Url, response: Response<Incoming>) -> Answer {
    let status = response.status();
    let location = response.headers().get(LOCATION).filter(|_| status.is_redirection());
    let next = location.and_then(|location| asked.join(location.to_str().ok()?).ok());
    if let Some(url) = next.filter(|url| url.origin() == asked.origin()) {
        return Answer::Redirect(url, status);
    }
    let found = match status.as_u16() {
        ..400 => passing("nomad: http ok"),
        _ => reading(Health::Critical, &start_of(response.into_body()).await),
    };
    Answer::Final(Reading { status_code: Some(status.as_u16()), ..found })
}

async fn start_of(mut body: Incoming) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < MAX_OUTPUT_BYTES
        && let Some(Ok(frame)) = body.frame().await
    {
        bytes.extend(frame.into_data().unwrap_or_default());
    }
    bytes
}

#[cfg(test)]
mod tests {
    use model::Check;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// Checks a server that gives these answers in turn. Returns what it was asked, too.
    async fn ask(http: HttpCheck, answers: &[&str]) -> (Result<Reading, Error>, Vec<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let aim = Aim { id: "id".into(), check: Check::default(), host: "127.0.0.1".into(), port };
        let mut asked = Vec::new();
        let serve = async {
            for answer in answers {
                let (mut socket, _) = listener.accept().await.unwrap();
                let mut request = Vec::new();
                while !request.windows(4).any(|it| it == b"\r\n\r\n") {
                    assert_ne!(socket.read_buf(&mut request).await.unwrap(), 0);
                }
                let _ = socket.write_all(format!("HTTP/1.1 {answer}").as_bytes()).await;
                socket.shutdown().await.ok();
                socket.read_to_end(&mut request).await.ok();
                asked.push(String::from_utf8(request).unwrap());
            }
        };
        (tokio::join!(check(&aim, &http), serve).0, asked)
    }

    #[tokio::test]
    async fn as_in_nomad_a_redirect_is_followed_and_only_a_status_from_400_fails() {
        let cases: [(&[&str], _, _); 4] = [
            (&["304 x\r\n\r\n"], Health::Passing, 304),
            (&["429 x\r\n\r\n"], Health::Critical, 429),
            (&["302 x\r\nLocation: /next\r\n\r\n", "500 x\r\n\r\n"], Health::Critical, 500),
            // Nomad would follow this one too.
            (&["302 x\r\nLocation: http://127.0.0.1:1/\r\n\r\n"], Health::Passing, 302),
        ];
        for (answers, health, code) in cases {
            let found = ask(HttpCheck::default(), answers).await.0.unwrap();
            assert_eq!((found.health, found.status_code), (Some(health), Some(code)));
        }
        let endless = ["302 x\r\nLocation: /\r\n\r\n"; MAX_REDIRECTS + 1];
        assert!(matches!(ask(HttpCheck::default(), &endless).await.0, Err(Error::Answer(_))));
    }

    #[tokio::test]
    async fn the_jobs_text_stays_in_its_place_and_the_output_is_bounded() {
        let headers = [("Host", vec!["web".into()]), ("X-A", vec!["1".into(), "2".into()])];
        let http = HttpCheck {
            path: "a b?c=d".into(),
            method: "post".into(),
            headers: headers.map(|(name, values)| (name.to_owned(), values)).into(),
            body: "ping".into(),
            tls: None,
        };
        let (found, asked) = ask(http, &[&format!("503 x\r\n\r\n{}", "x".repeat(20_000))]).await;
        assert_eq!(found.unwrap().output.len(), MAX_OUTPUT_BYTES);
        let start = "POST /a%20b?c=d HTTP/1.1\r\nhost: web\r\nx-a: 1\r\nx-a: 2\r\n";
        assert!(asked[0].starts_with(start) && asked[0].ends_with("\r\n\r\nping"), "{asked:?}");

        let headers = [("X-A".to_owned(), vec!["secret\r\nX-B: 1".into()])].into();
        let (refused, _) = ask(HttpCheck { headers, ..HttpCheck::default() }, &[]).await;
        assert_eq!(refused.unwrap_err().to_string(), "its header is not valid in HTTP");
    }
}
