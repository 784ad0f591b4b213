//! One stream of bytes, with TLS or without.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::limits::Place;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

pub struct Connection {
    stream: Box<dyn Stream>,
    /// Present with TLS. It is ready once the peer's certificate may no longer be trusted.
    distrusted: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
    /// Here, so that a connection which becomes a websocket is still counted.
    pub(crate) _place: Option<Place>,
}

impl Connection {
    pub(crate) fn plain(socket: TcpStream) -> Self {
        Self { stream: Box::new(socket), distrusted: None, _place: None }
    }

    pub(crate) fn secure(stream: impl Stream, distrusted: CancellationToken) -> Self {
        let distrusted = Some(Box::pin(distrusted.cancelled_owned()));
        Self { stream: Box::new(stream), distrusted, _place: None }
    }

    pub fn is_secure(&self) -> bool {
        self.distrusted.is_some()
    }

    fn trusted(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut dyn Stream>> {
        if self.distrusted.as_mut().is_some_and(|it| it.as_mut().poll(context).is_ready()) {
            let reason = "this agent no longer trusts all that it did";
            return Err(io::Error::new(io::ErrorKind::ConnectionAborted, reason));
        }
        Ok(Pin::new(&mut *self.stream))
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.get_mut().trusted(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().trusted(context)?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().trusted(context)?.poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
