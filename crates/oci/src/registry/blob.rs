//! A blob as a stream, which goes on from where a connection was cut, and is checked at its end.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use http::header::RANGE;
use http::{HeaderMap, Method, StatusCode};

use super::transport::{Answer, header_value, host_name};
use super::{Query, Repository, Retries};
use crate::digest::Hasher;
use crate::error::{PullError, Result, compare};
use crate::manifest::Descriptor;
use crate::patience::Patience;

pub(crate) struct Blob<'a> {
    repository: &'a Repository<'a>,
    descriptor: &'a Descriptor,
    patience: &'a Patience,
    retries: Retries,
    /// With the place in the blob that its next byte has.
    answer: Option<(Answer, u64)>,
    received: u64,
    hasher: Hasher,
    unread: Bytes,
    failure: Option<PullError>,
}

impl<'a> Blob<'a> {
    pub(super) fn new(
        repository: &'a Repository<'a>,
        descriptor: &'a Descriptor,
        patience: &'a Patience,
    ) -> Self {
        Self {
            repository,
            descriptor,
            patience,
            retries: repository.blob_retries,
            answer: None,
            received: 0,
            hasher: descriptor.digest.hasher(),
            unread: Bytes::new(),
            failure: None,
        }
    }

    /// Why a read has failed, if one has.
    pub fn failure(&self) -> Option<PullError> {
        self.failure.clone()
    }

    /// Takes whatever has not been read, and says whether all of it was what its digest names.
    pub fn finish(mut self, what: &'static str) -> Result<()> {
        while self.next_chunk()?.is_some() {}
        compare(what, &self.descriptor.digest, self.hasher.finish().as_str())
    }

    pub(super) fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        while self.failure.is_none() && self.received < self.descriptor.size {
            match self.receive() {
                Ok(chunk) if chunk.is_empty() => {}
                Ok(chunk) => {
                    self.retries = self.repository.blob_retries;
                    self.received += chunk.len() as u64;
                    self.hasher.update(&chunk);
                    return Ok(Some(chunk));
                }
                Err(error) => {
                    self.answer = None;
                    self.failure = self.retries.after(error, self.patience).err();
                }
            }
        }
        self.failure().map_or(Ok(None), Err)
    }

    /// The part of the next piece that is new, and within the size that the manifest gave.
    fn receive(&mut self) -> Result<Bytes> {
        let (mut answer, start) = self.answer.take().map_or_else(|| self.open(), Ok)?;
        let Some(mut chunk) = answer.chunk(self.patience)? else {
            let Descriptor { digest, size, .. } = self.descriptor;
            let cause = format!("it sent {start} of the {size} bytes of {digest}");
            return Err(PullError::Unreachable { host: host_name(&answer.url), cause });
        };
        self.answer = Some((answer, start + chunk.len() as u64));
        let within = |count: u64, chunk: &Bytes| count.min(chunk.len() as u64) as usize;
        chunk.advance(within(self.received.saturating_sub(start), &chunk));
        chunk.truncate(within(self.descriptor.size - self.received, &chunk));
        Ok(chunk)
    }

    fn open(&self) -> Result<(Answer, u64)> {
        let mut headers = HeaderMap::new();
        if self.received > 0 {
            headers.insert(RANGE, header_value(&format!("bytes={}-", self.received))?);
        }
        let digest = &self.descriptor.digest;
        let (path, what) = (format!("blobs/{digest}"), format!("the blob {digest}"));
        let query = Query { method: Method::GET, path, what, headers };
        let answer = self.repository.ask(query, self.patience)?;
        // A server that knows no ranges starts over.
        let start = if answer.status == StatusCode::PARTIAL_CONTENT { self.received } else { 0 };
        Ok((answer, start))
    }
}

impl Read for Blob<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            self.unread = self.next_chunk().map_err(io::Error::other)?.unwrap_or_default();
        }
        let count = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
