//! A check by gRPC's standard health service, `grpc.health.v1.Health/Check`.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, TE};
use hyper::{Request, Response};
use hyper_util::rt::TokioExecutor;
use model::CheckTls;
use prost::Message;
use reconcile::{Aim, Reading};

use super::{Error, MAX_OUTPUT_BYTES, dial, passing};

/// By their numbers.
const STATUSES: [&str; 4] = ["UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"];
const SERVING: u32 = 1;

/// A byte that says whether a message is compressed, and four for its length.
const PREFIX_BYTES: usize = 5;

#[derive(Message)]
struct HealthCheckRequest {
    #[prost(string, tag = "1")]
    service: String,
}

#[derive(Message)]
struct HealthCheckResponse {
    #[prost(uint32, tag = "1")]
    status: u32,
}

pub(super) async fn check(
    aim: &Aim,
    service: &str,
    tls: Option<&CheckTls>,
) -> Result<Reading, Error> {
    let message = HealthCheckRequest { service: service.to_owned() }.encode_to_vec();
    let length = u32::try_from(message.len()).map_err(|_| Error::Request("grpc_service"))?;
    let body = Bytes::from([&[0][..], &length.to_be_bytes(), &message].concat());
    let scheme = if tls.is_some() { "https" } else { "http" };
    let url = format!("{scheme}://{}/grpc.health.v1.Health/Check", dial::authority(aim));
    let request =
        Request::post(url).header(CONTENT_TYPE, "application/grpc").header(TE, "trailers");
    let request = request.body(Full::new(body)).map_err(|_| Error::Request("address"))?;

    let stream = dial::open(aim, tls, "h2").await?;
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await?;
    let exchange = async { status_in(sender.send_request(request).await?).await };
    match dial::over(connection, exchange).await? {
        SERVING => Ok(passing("nomad: grpc ok")),
        other => {
            let name = STATUSES.get(other as usize).unwrap_or(&STATUSES[0]);
            Err(Error::Answer(format!("its serving status is {name}")))
        }
    }
}

async fn status_in(response: Response<Incoming>) -> Result<u32, Error> {
    let (head, mut body) = response.into_parts();
    // A call that fails at once has its status among its headers.
    let (mut bytes, mut ending) = (Vec::new(), head.headers);
    while let Some(frame) = body.frame().await {
        match frame?.into_data() {
            Ok(data) => bytes.extend(data),
            Err(other) => ending = other.into_trailers().unwrap_or(ending),
        }
        if bytes.len() > MAX_OUTPUT_BYTES {
            return Err(Error::Answer("its answer is too long".into()));
        }
    }
    let field = |name| ending.get(name).and_then(|value| value.to_str().ok());
    match field("grpc-status") {
        Some("0") => {}
        Some(code) => {
            let message = field("grpc-message").unwrap_or_default();
            return Err(Error::Answer(format!("the call failed with code {code}: {message}")));
        }
        None => return Err(Error::Answer(format!("the answer, {}, is not gRPC", head.status))),
    }
    let message = bytes.get(PREFIX_BYTES..).filter(|_| bytes[0] == 0);
    let message = message.and_then(|message| HealthCheckResponse::decode(message).ok());
    message.map(|it| it.status).ok_or_else(|| Error::Answer("its answer cannot be read".into()))
}
