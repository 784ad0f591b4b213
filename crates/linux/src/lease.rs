//! A lease as the host holds it: one page, which an agent renews and which its enforcers read at each
//! deadline. Neither takes a lock or waits for a disk, so neither can hold up the other.
//!
//! The file has three words of 64 bits in the host's byte order, and then the boot's id as text.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use model::Uptime;

use crate::files::if_present;
use crate::{Context, Result, SharedWords, boot_id, uptime};

const FORMAT: i64 = 1;

/// The word with the expiry, in nanoseconds of uptime. Its bits are inverted once it has run out.
const EXPIRY: usize = 1;
/// The word with [`Term::grace`], in nanoseconds.
const GRACE: usize = 2;
const WORDS: usize = 3;

const MAX_FILE_BYTES: u64 = 4096;

#[derive(Debug)]
pub struct Lease(SharedWords<WORDS>);

/// What a lease says at one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Term {
    pub expires_at: Uptime,
    /// How long after the expiry its grantor waits before it counts on the holder's end.
    pub grace: Duration,
    /// Once true, it is true for every reader, for ever.
    pub has_run_out: bool,
}

impl Term {
    /// When nothing may be left that acts under the lease.
    pub fn ends_at(&self) -> Uptime {
        self.expires_at + self.grace
    }

    pub fn has_ended(&self) -> bool {
        self.has_run_out && self.ends_at() <= uptime()
    }
}

impl Lease {
    /// Makes the page whole in one step. Whoever has opened an earlier one at that path keeps it.
    pub fn create(path: &Path, expires_at: Uptime, grace: Duration) -> Result<()> {
        let words = [FORMAT, expires_at.0.max(0), nanoseconds(grace)].map(i64::to_ne_bytes);
        let bytes = [words.as_flattened(), boot_id()?.to_string().as_bytes()].concat();
        let draft = path.with_extension("new");
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft);
        file.and_then(|mut file| file.write_all(&bytes)).context("write", &draft)?;
        fs::rename(&draft, path).context("create", path)
    }

    /// `None` if there is none of this boot.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let opened = File::options().read(true).write(true).open(path).context("open", path);
        let Some(file) = if_present(opened)? else { return Ok(None) };
        let mut bytes = Vec::new();
        (&file).take(MAX_FILE_BYTES).read_to_end(&mut bytes).context("read", path)?;
        if !bytes.starts_with(&FORMAT.to_ne_bytes()) {
            let cause = io::Error::new(io::ErrorKind::InvalidData, "it is no lease of format 1");
            return Err(cause).context("read", path);
        }
        if !bytes.ends_with(boot_id()?.to_string().as_bytes()) {
            return Ok(None);
        }
        SharedWords::of(&file).map(|words| Some(Self(words))).context("map", path)
    }

    /// Moves the expiry, either way. Returns false, and changes nothing, if the lease has run out.
    /// An enforcer may not notice an earlier expiry before the one that it last read.
    pub fn renew(&self, expires_at: Uptime, grace: Duration) -> bool {
        let replace = |word: i64| (uptime().0 < word).then_some(expires_at.0.max(0));
        let is_renewed = self.0[EXPIRY].fetch_update(SeqCst, SeqCst, replace).is_ok();
        if is_renewed {
            self.0[GRACE].store(nanoseconds(grace), SeqCst);
        }
        is_renewed
    }

    /// A lease that is found overdue is marked so, which defeats a renewal that read the clock in
    /// time and was then held up.
    pub fn check(&self) -> Term {
        let expire = |word: i64| (0..=uptime().0).contains(&word).then_some(!word);
        let word = match self.0[EXPIRY].fetch_update(SeqCst, SeqCst, expire) {
            Ok(overdue) => !overdue,
            Err(unchanged) => unchanged,
        };
        let grace = Duration::from_nanos(self.0[GRACE].load(SeqCst).try_into().unwrap_or(0));
        Term { expires_at: Uptime(word.max(!word)), grace, has_run_out: word < 0 }
    }
}

fn nanoseconds(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn a_renewal_reaches_every_reader() {
        let directory = tempfile::tempdir().unwrap();
        let (path, first) = (directory.path().join("lease"), uptime() + HOUR);
        assert!(Lease::open(&path).unwrap().is_none());
        Lease::create(&path, first, HOUR).unwrap();
        let [agent, enforcer] = [(); 2].map(|()| Lease::open(&path).unwrap().unwrap());
        fs::remove_file(&path).unwrap();
        assert!(agent.renew(first + HOUR, 2 * HOUR));
        let term = Term { expires_at: first + HOUR, grace: 2 * HOUR, has_run_out: false };
        assert_eq!(enforcer.check(), term);
    }

    #[test]
    fn one_that_has_run_out_is_not_revived_whether_or_not_anyone_has_looked() {
        let directory = tempfile::tempdir().unwrap();
        let (path, now) = (directory.path().join("lease"), uptime());
        Lease::create(&path, now, HOUR).unwrap();
        let lease = Lease::open(&path).unwrap().unwrap();
        for _look in 0..2 {
            assert!(!lease.renew(now + HOUR, 2 * HOUR));
            assert_eq!(lease.check(), Term { expires_at: now, grace: HOUR, has_run_out: true });
        }
    }

    /// Enforcers outlive upgrades, so this layout must always be readable.
    #[test]
    fn the_first_format_is_read_and_no_other_boots_page_counts() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("lease");
        let open = |words: [i64; 3], boot: &str| {
            let bytes = [words.map(i64::to_ne_bytes).as_flattened(), boot.as_bytes()].concat();
            fs::write(&path, bytes).unwrap();
            Lease::open(&path).map(|lease| lease.map(|lease| lease.check()))
        };
        let boot = boot_id().unwrap().to_string();
        let term =
            Term { expires_at: Uptime(7), grace: Duration::from_nanos(9), has_run_out: true };
        assert_eq!(open([1, !7, 9], &boot).unwrap(), Some(term));
        assert_eq!(open([1, i64::MAX, 9], "00000000-0000-0000-0000-000000000000").unwrap(), None);
        assert!(open([2, 7, 9], &boot).unwrap_err().to_string().contains("no lease of format 1"));
    }
}
