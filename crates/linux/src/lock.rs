//! The locks that keep two agents off one node.

use std::fs::File;
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(2);

/// Takes an exclusive lock, or fails with `EWOULDBLOCK` after two seconds. A killed holder's lock
/// outlasts it for a moment, if a child that it forked has yet to exec.
pub fn lock_patiently(file: &File) -> Result<(), Errno> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match flock(file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) if Instant::now() < deadline => thread::sleep(PAUSE),
            outcome => return outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_lock_that_only_a_passing_child_holds_is_waited_for() {
        let home = tempfile::tempdir().unwrap();
        let [inherited, next] = [(); 2].map(|()| File::open(home.path()).unwrap());
        lock_patiently(&inherited).unwrap();
        let child = Command::new("sleep").arg("0.1").stdin(inherited).spawn();
        let outcome = lock_patiently(&next);
        child.unwrap().wait().unwrap();
        assert_eq!(outcome, Ok(()));
    }
}
