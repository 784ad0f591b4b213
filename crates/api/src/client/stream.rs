//! Files and logs, as they arrive.

use std::io::{BufReader, Read};

use reqwest::Method;

use super::routes::{Bytes, Frames};
use super::{Body, Cause, Client, Error, Route};
use crate::StreamFrame;

/// What a pipe holds, so that one chunk is one write.
const CHUNK_BYTES: usize = 64 << 10;

/// A stream's bytes. It is over after its first error.
pub type Chunks = Box<dyn Iterator<Item = Result<Vec<u8>, Error>> + Send>;

impl Client {
    /// The body of the answer, as it is.
    pub fn download(&self, route: &Route<Bytes>) -> Result<Chunks, Error> {
        let (body, asked) = self.send(Method::GET, &route.target, Body::None)?;
        let mut body = Some(body);
        Ok(Box::new(std::iter::from_fn(move || {
            let mut chunk = vec![0; CHUNK_BYTES];
            match body.as_mut()?.read(&mut chunk) {
                Ok(0) => None,
                Ok(length) => {
                    chunk.truncate(length);
                    Some(Ok(chunk))
                }
                Err(error) => {
                    body = None;
                    Some(Err(asked.broken(&error)))
                }
            }
        })))
    }

    /// Sends a file that may be large, and slow to take in.
    pub fn upload<T>(&self, route: &Route<T>, file: Vec<u8>) -> Result<(), Error> {
        self.send(Method::PUT, &route.target, Body::LargeFile(file)).map(drop)
    }

    /// The data of each frame. A heartbeat gives an empty chunk.
    pub fn frames(&self, route: &Route<Frames>) -> Result<Chunks, Error> {
        let (body, asked) = self.send(Method::GET, &route.target, Body::None)?;
        let body = BufReader::with_capacity(CHUNK_BYTES, body);
        let frames = serde_json::Deserializer::from_reader(body).into_iter::<StreamFrame>();
        Ok(Box::new(frames.map(move |frame| match frame {
            Ok(frame) => Ok(frame.data.map(|data| data.0).unwrap_or_default()),
            Err(error) if error.is_io() => Err(asked.broken(&error)),
            Err(error) => Err(asked.failed(Cause::Malformed(error))),
        })))
    }
}
