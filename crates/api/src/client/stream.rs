//! Files and logs, as they arrive.

use std::io::{BufReader, Read};
use std::time::Duration;

use reqwest::Method;

use super::routes::{Bytes, Frames};
use super::{Cause, Client, Error, Route};
use crate::StreamFrame;

/// What a pipe holds, so that one chunk is one write.
const CHUNK_BYTES: usize = 64 << 10;

/// Longer than an agent waits for a snapshot.
const UPLOAD_TIMEOUT: Duration = Duration::from_mins(20);

/// A stream's bytes. It is over after its first error.
pub type Chunks = Box<dyn Iterator<Item = Result<Vec<u8>, Error>> + Send>;

impl Client {
    /// The body of the answer, as it is.
    pub fn download(&self, route: &Route<Bytes>) -> Result<Chunks, Error> {
        let asked = self.asked(&Method::GET, route);
        let mut body = Some(self.send(Method::GET, route, |request| request)?);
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
                    Some(Err(asked.failed(Cause::transport(&error))))
                }
            }
        })))
    }

    /// Sends a file that may be large, and slow to take in.
    pub fn upload<T>(&self, route: &Route<T>, file: Vec<u8>) -> Result<(), Error> {
        self.send(Method::PUT, route, |request| request.body(file).timeout(UPLOAD_TIMEOUT))
            .map(drop)
    }

    /// The data of each frame. A heartbeat gives an empty chunk.
    pub fn frames(&self, route: &Route<Frames>) -> Result<Chunks, Error> {
        let asked = self.asked(&Method::GET, route);
        let body = BufReader::with_capacity(
            CHUNK_BYTES,
            self.send(Method::GET, route, |request| request)?,
        );
        let frames = serde_json::Deserializer::from_reader(body).into_iter::<StreamFrame>();
        Ok(Box::new(frames.map(move |frame| match frame {
            Ok(frame) => Ok(frame.data.map(|data| data.0).unwrap_or_default()),
            Err(error) if error.is_io() => Err(asked.failed(Cause::transport(&error))),
            Err(error) => Err(asked.failed(Cause::Malformed(error))),
        })))
    }
}
