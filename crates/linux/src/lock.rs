//! Exclusive locks on files, waited for only so long.

use std::fs::File;
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(2);

/// For the locks that keep two agents off one node. A killed holder's lock outlasts it for a moment,
/// if a child that it forked has yet to exec.
pub fn lock_patiently(file: &File) -> Result<(), Errno> {
    lock_within(file, PATIENCE, PAUSE)
}

/// Tries again after each `pause`, and fails with `EWOULDBLOCK` once `patience` has passed.
pub fn lock_within(file: &File, patience: Duration, pause: Duration) -> Result<(), Errno> {
    let started = Instant::now();
    loop {
        match flock(file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) if started.elapsed() < patience => thread::sleep(pause),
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
