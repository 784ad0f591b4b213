//! The spawner's own process. It forks a keeper for each launch, so that keepers share its pages
//! and skip an `exec`, and it exits when the agent's end of its socket closes.

use std::error::Error;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::process::exit;
use std::time::Duration;

use linux::process::{Forked, Forker, Title};
use rustix::event::PollFlags;

use crate::launch::Setup;
use crate::protocol::Declined;
use crate::{crash, keep, sealed, wire};

/// The first argument that asks the binary to call [`run_spawner`].
pub const SPAWNER_ARG: &str = "keeper-spawner";

/// Call this first thing in `main`, before any thread exists.
pub fn run_spawner() -> ! {
    let Ok((socket, setup)) = greet() else {
        eprintln!("{SPAWNER_ARG} is started by the agent, not by hand");
        exit(2);
    };
    let prepared = prepare(&setup);
    let ready = prepared.as_ref().map(drop).map_err(ToString::to_string);
    let (Ok(()), Ok((forker, title))) = (wire::send(&socket, &ready, &[]), prepared) else {
        exit(1);
    };
    match fork_keepers(socket, &forker) {
        Ok(Some([connection, payload])) => keep::run(&setup, &forker, &title, connection, payload),
        Ok(None) => {}
        Err(_) => exit(1),
    }
    exit(0)
}

/// The agent passes the socket as standard input, with the setup already in it.
fn greet() -> io::Result<(OwnedFd, Setup)> {
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    let setup = wire::receive(&socket)?.and_then(|packet| packet.parse());
    Ok((socket, setup.ok_or(io::ErrorKind::InvalidData)?))
}

fn prepare(setup: &Setup) -> Result<(Forker, Title), Box<dyn Error>> {
    linux::process::block_all_signals();
    rustix::process::setsid()?;
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    linux::process::close_inherited_descriptors()?;
    if let Some(keepers) = &setup.keepers {
        keepers.enter()?;
    }
    crash::arm(&setup.run_dir);
    sealed::warm_up();
    let forker = Forker::new()?;
    let title = Title::locate(&forker)?;
    title.set("tentpeg-spawner", "");
    Ok((forker, title))
}

/// Returns in each new keeper with its connection and its launch, and in the spawner, with `None`,
/// when the agent has gone.
fn fork_keepers(socket: OwnedFd, forker: &Forker) -> io::Result<Option<[OwnedFd; 2]>> {
    loop {
        wire::wait(&socket, PollFlags::IN, Duration::MAX)?;
        let Some(packet) = wire::receive(&socket)? else { return Ok(None) };
        let Ok(descriptors) = <[OwnedFd; 2]>::try_from(packet.descriptors) else { continue };
        match forker.fork() {
            Ok(Forked::Child) => return Ok(Some(descriptors)),
            Ok(Forked::Parent(_)) => {}
            Err(error) => {
                let reason = format!("cannot fork: {error}");
                let _ = wire::send(&descriptors[0], &Declined::Failed { reason }, &[]);
            }
        }
    }
}
