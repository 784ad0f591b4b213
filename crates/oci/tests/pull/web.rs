//! Just enough HTTP, with one request to a connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Debug, Clone)]
pub struct Message {
    pub head: String,
    pub body: Vec<u8>,
}

impl Message {
    pub fn new(first_line: &str, headers: &[&str], body: &[u8]) -> Self {
        let length = format!("Content-Length: {}", body.len());
        let lines = [&[first_line, &length, "Connection: close"], headers].concat();
        Self { head: lines.join("\r\n"), body: body.to_vec() }
    }

    pub fn answer(status: u16, headers: &[&str], body: &[u8]) -> Self {
        Self::new(&format!("HTTP/1.1 {status} Status"), headers, body)
    }

    /// A request's target, or an answer's status.
    pub fn subject(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut pairs = self.head.lines().filter_map(|line| line.split_once(": "));
        pairs.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Sends this request to a server, and gives its answer.
    pub fn send(&self, address: &str) -> Self {
        let mut stream = TcpStream::connect(address).unwrap();
        // The old version keeps the answer from being chunked.
        let head = self.head.replacen("HTTP/1.1", "HTTP/1.0", 1);
        Self { head, body: self.body.clone() }.write(&mut stream);
        Self::read(&stream, u64::MAX).unwrap()
    }

    /// `None` for what is not HTTP, such as a TLS greeting.
    fn read(stream: &TcpStream, default_length: u64) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        reader.fill_buf().ok()?.first().filter(|byte| byte.is_ascii_uppercase())?;
        let lines = (&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty());
        let mut message = Self { head: Vec::from_iter(lines).join("\r\n"), body: Vec::new() };
        let length = message.header("content-length").map(|it| it.parse().unwrap());
        reader.take(length.unwrap_or(default_length)).read_to_end(&mut message.body).ok()?;
        Some(message)
    }

    pub fn write(&self, stream: &mut TcpStream) {
        let _ = stream.write_all(&[self.head.as_bytes(), b"\r\n\r\n", &self.body].concat());
    }
}

/// A server on loopback, which lasts as long as the test's process.
pub struct Server {
    pub address: String,
    requests: Arc<Mutex<Vec<Message>>>,
}

impl Server {
    pub fn start(answer: impl Fn(&Message) -> Message + Send + Sync + 'static) -> Self {
        Self::with_stream(move |request, stream| answer(request).write(stream))
    }

    pub fn with_stream(serve: impl Fn(&Message, &mut TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (requests, serve) = (Arc::<Mutex<Vec<_>>>::default(), Arc::new(serve));
        let log = requests.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (log, serve) = (log.clone(), serve.clone());
                thread::spawn(move || match Message::read(&stream, 0) {
                    Some(request) => {
                        log.lock().unwrap().push(request.clone());
                        serve(&request, &mut stream);
                    }
                    None => Message::answer(400, &[], b"").write(&mut stream),
                });
            }
        });
        Self { address, requests }
    }

    /// The requests so far whose heads hold `text`.
    pub fn requests(&self, text: &str) -> Vec<Message> {
        let requests = self.requests.lock().unwrap();
        requests.iter().filter(|request| request.head.contains(text)).cloned().collect()
    }
}
