//! Stands between a seat and etcd, to lose and delay what passes.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

/// A request that holds this springs the trap.
pub const BAIT: &str = "the bait for the trap";

#[derive(Clone, Copy)]
pub enum Trap {
    /// The request gets through, and then its connection falls silent.
    LoseReply,
    /// Its connection falls silent first. The request gets through on [`Proxy::release`].
    Hold,
}

#[derive(Default)]
struct State {
    trap: Option<Trap>,
    cut_when_sprung: bool,
    cut: bool,
    held: Option<(TcpStream, Vec<u8>)>,
}

#[derive(Clone)]
pub struct Proxy {
    pub endpoint: String,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn before(endpoint: &str) -> Self {
        let target = endpoint.trim_start_matches("http://").to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let endpoint = format!("http://{}", listener.local_addr().expect("an address"));
        let proxy = Self { endpoint, state: Arc::default() };
        let accepting = proxy.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let _ = accepting.join(client, &target);
            }
        });
        proxy
    }

    pub fn set(&self, trap: Trap) {
        self.state().trap = Some(trap);
    }

    pub fn set_and_then_cut(&self, trap: Trap) {
        *self.state() = State { trap: Some(trap), cut_when_sprung: true, ..State::default() };
    }

    pub fn is_sprung(&self) -> bool {
        self.state().trap.is_none()
    }

    /// From now on, a connection falls silent for good as soon as it is used.
    pub fn cut(&self) {
        self.state().cut = true;
    }

    pub fn heal(&self) {
        self.state().cut = false;
    }

    pub fn release(&self) {
        let mut state = self.state();
        let (server, request) = state.held.as_mut().expect("a request is held");
        server.write_all(request).expect("etcd still listens");
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no thread has panicked")
    }

    fn join(&self, client: TcpStream, target: &str) -> io::Result<()> {
        let server = TcpStream::connect(target)?;
        let silent = Arc::new(AtomicBool::new(false));
        for (from, to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
            let (proxy, silent) = (self.clone(), Arc::clone(&silent));
            to.set_nodelay(true)?;
            thread::spawn(move || proxy.pump(from, to, &silent));
        }
        Ok(())
    }

    fn pump(&self, mut from: TcpStream, mut to: TcpStream, silent: &AtomicBool) -> io::Result<()> {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let bytes = &buffer[..length];
            let mut state = self.state();
            if silent.fetch_or(state.cut, SeqCst) || state.cut {
                continue;
            }
            let is_bait = || bytes.windows(BAIT.len()).any(|window| window == BAIT.as_bytes());
            if let Some(trap) = state.trap.take_if(|_| is_bait()) {
                silent.store(true, SeqCst);
                state.cut = state.cut_when_sprung;
                if let Trap::Hold = trap {
                    state.held = Some((to.try_clone()?, bytes.to_vec()));
                    continue;
                }
            }
            drop(state);
            to.write_all(bytes)?;
        }
        if silent.load(SeqCst) { Ok(()) } else { to.shutdown(Shutdown::Both) }
    }
}
