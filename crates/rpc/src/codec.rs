//! Carries gRPC messages as JSON.

use std::marker::PhantomData;

use bytes::{Buf, BufMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

pub struct Json<Sent, Received>(PhantomData<fn(Sent) -> Received>);

impl<Sent, Received> Default for Json<Sent, Received> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Sent, Received> Codec for Json<Sent, Received>
where
    Sent: Serialize + Send + 'static,
    Received: DeserializeOwned + Send + 'static,
{
    type Encode = Sent;
    type Decode = Received;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Sent: Serialize, Received> Encoder for Json<Sent, Received> {
    type Item = Sent;
    type Error = Status;

    fn encode(&mut self, message: Sent, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        serde_json::to_writer(buffer.writer(), &message)
            .map_err(|error| Status::internal(format!("cannot encode a message: {error}")))
    }
}

impl<Sent, Received: DeserializeOwned> Decoder for Json<Sent, Received> {
    type Item = Received;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Received>, Status> {
        serde_json::from_slice(&buffer.copy_to_bytes(buffer.remaining()))
            .map(Some)
            .map_err(|error| Status::invalid_argument(format!("cannot decode a message: {error}")))
    }
}
