//! Carries a request to the HTTP API, and its streamed response, over gRPC.

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full, StreamBody};
use model::call::Data;
use tonic::{Status, Streaming};

use crate::wire::{ApiRequest, ApiResponse, Headers};

/// A streamed body. It ends in an error if the connection breaks.
pub type Body = tonic::body::Body;

/// A body is sent in pieces of at most this size, so that none can be over the message limit.
const PIECE_BYTES: usize = 64 << 10;

pub(crate) fn pack_request(request: &Request<Bytes>) -> ApiRequest {
    ApiRequest {
        method: request.method().to_string(),
        uri: request.uri().to_string(),
        headers: pack_headers(request.headers()),
        body: Data(request.body().to_vec()),
    }
}

pub(crate) fn unpack_request(packed: ApiRequest) -> Result<Request<Body>, Status> {
    let head = Request::builder().method(&*packed.method).uri(packed.uri);
    let mut request = head.body(Body::new(Full::from(packed.body.0))).map_err(malformed)?;
    *request.headers_mut() = unpack_headers(packed.headers).map_err(malformed)?;
    Ok(request)
}

pub(crate) fn pack_response(
    response: Response<Body>,
) -> BoxStream<'static, Result<ApiResponse, Status>> {
    let status = response.status().as_u16();
    let head = ApiResponse::Head { status, headers: pack_headers(response.headers()) };
    let pieces = response.into_body().into_data_stream().map_ok(|bytes| {
        let pieces = bytes.chunks(PIECE_BYTES).map(|piece| ApiResponse::Body(Data(piece.into())));
        stream::iter(pieces.map(Ok).collect::<Vec<_>>())
    });
    stream::iter([Ok(head)]).chain(pieces.try_flatten()).boxed()
}

pub(crate) async fn unpack_response(
    mut parts: Streaming<ApiResponse>,
) -> Result<Response<Body>, Status> {
    let Some(ApiResponse::Head { status, headers }) = parts.message().await? else {
        return Err(malformed("the response has no head"));
    };
    let frames = parts.map(|part| match part? {
        ApiResponse::Body(data) => Ok(http_body::Frame::data(Bytes::from(data.0))),
        ApiResponse::Head { .. } => Err(malformed("the response has two heads")),
    });
    let body = Body::new(StreamBody::new(frames));
    let mut response = Response::builder().status(status).body(body).map_err(malformed)?;
    *response.headers_mut() = unpack_headers(headers).map_err(malformed)?;
    Ok(response)
}

fn pack_headers(headers: &HeaderMap) -> Headers {
    headers.iter().map(|(name, value)| (name.to_string(), Data(value.as_bytes().into()))).collect()
}

fn unpack_headers(packed: Headers) -> Result<HeaderMap, http::Error> {
    let mut headers = HeaderMap::new();
    for (name, value) in packed {
        headers.try_append(HeaderName::try_from(name)?, HeaderValue::try_from(value.0)?)?;
    }
    Ok(headers)
}

fn malformed(cause: impl std::fmt::Display) -> Status {
    Status::invalid_argument(format!("malformed HTTP message: {cause}"))
}
