//! Carries gRPC messages as JSON.

use std::marker::PhantomData;

use bytes::{Buf, BufMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::Status;
use tonic::codec::{BufferSettings, Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

/// Most messages fit in this. A server has two such buffers for each node, which grow as needed.
const USUAL_BYTES: usize = 1024;
/// What tonic gathers at most for one write, by default.
const GATHERED_BYTES: usize = 32 << 10;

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
        // JSON comes a few bytes at a time, which a `Vec` takes much faster than `buffer` does.
        let mut json = Vec::with_capacity(USUAL_BYTES);
        serde_json::to_writer(&mut json, &message)
            .map_err(|error| Status::internal(format!("cannot encode a message: {error}")))?;
        buffer.put_slice(&json);
        Ok(())
    }

    fn buffer_settings(&self) -> BufferSettings {
        BufferSettings::new(USUAL_BYTES, GATHERED_BYTES)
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

    fn buffer_settings(&self) -> BufferSettings {
        BufferSettings::new(USUAL_BYTES, GATHERED_BYTES)
    }
}
