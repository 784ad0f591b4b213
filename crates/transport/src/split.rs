//! A blocking TLS stream in two halves. The session that they share is never held while either
//! waits for the socket, so a stalled direction does not stall the other.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio_rustls::rustls::ClientConnection;

#[derive(Clone)]
struct Session(Arc<Mutex<ClientConnection>>);

impl Session {
    fn lock(&self) -> MutexGuard<'_, ClientConnection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Reader(Session, BufReader<TcpStream>);
pub(crate) struct Writer(Session, TcpStream);

pub(crate) fn halves(session: ClientConnection, socket: TcpStream) -> io::Result<(Reader, Writer)> {
    let session = Session(Arc::new(Mutex::new(session)));
    Ok((Reader(session.clone(), BufReader::new(socket.try_clone()?)), Writer(session, socket)))
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(session, socket) = self;
        loop {
            match session.lock().reader().read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
            let mut records = socket.fill_buf()?;
            let mut session = session.lock();
            let taken = session.read_tls(&mut records)?;
            socket.consume(taken);
            session.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (mut session, mut records) = (self.0.lock(), Vec::new());
        let taken = session.writer().write(bytes)?;
        while session.wants_write() {
            session.write_tls(&mut records)?;
        }
        drop(session);
        self.1.write_all(&records).map(|()| taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
