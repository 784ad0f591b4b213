//! The guard's own process.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process::exit;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use linux::{Alarm, Context, Lease, LoopDevice};
use rustix::fs::{FlockOperation, fcntl_lock, flock};

use super::{Orders, READY};
use crate::device::{Device, Label};
use crate::error::Result;
use crate::id::Id;
use crate::item::image_name;
use crate::manifest::Manifest;
use crate::stored;

/// How often it looks for a fence, a lease that was cut short, and the end of its device.
const ROUND: Duration = Duration::from_millis(500);

static IS_FENCED: AtomicBool = AtomicBool::new(false);

struct Guard {
    orders: Orders,
    image_name: String,
    label: Label,
    lease: Option<Lease>,
    alarm: Alarm,
    _lock: File,
}

/// Call this first thing in `main`, if the first argument is [`crate::GUARD_ARG`].
pub fn run_guard() -> ! {
    let guard = Guard::take_post();
    let report = guard.as_ref().map_or_else(ToString::to_string, |_| READY.to_owned());
    // The plugin reads to the end. If it has died, the mount may need its guard all the same.
    let _ = writeln!(io::stdout(), "{report}");
    let _ = File::open("/dev/null").map(rustix::stdio::dup2_stdout);
    let Ok(guard) = guard else { exit(1) };
    guard.watch();
    exit(0)
}

impl Guard {
    fn take_post() -> Result<Self, Box<dyn std::error::Error>> {
        let arguments: Vec<_> = std::env::args().skip(2).collect();
        let by_hand = "a guard is started by the plugin, not by hand";
        let [id, orders] = &arguments[..] else { return Err(by_hand.into()) };
        let orders: Orders = serde_json::from_str(orders)?;
        let (id, label) = Id::parse(id).zip(Label::parse(&orders.label)).ok_or(by_hand)?;
        linux::process::block_all_signals();
        rustix::process::setsid()?;
        linux::process::close_inherited_descriptors()?;
        if let Some(cgroup) = &orders.cgroup {
            cgroup.enter()?;
        }
        let path = orders.post.lock_path();
        let lock = File::create(&path).context("create", &path)?;
        fcntl_lock(&lock, FlockOperation::NonBlockingLockExclusive).context("lock", &path)?;
        let manifest = orders.manifest.clone();
        thread::Builder::new().spawn(move || await_fence(&manifest, label))?;
        let (lease, alarm) = (orders.post.lease()?, Alarm::new()?);
        Ok(Self { orders, image_name: image_name(id), label, lease, alarm, _lock: lock })
    }

    /// Returns once the device is gone, or can do no more harm. Until it has to act, it touches
    /// neither the volume nor its disk, which may both hang.
    fn watch(&self) {
        while LoopDevice::is_backed_by(&self.orders.device, &self.image_name).unwrap_or(true) {
            let term = self.lease.as_ref().map(Lease::check);
            let is_over =
                term.is_some_and(|it| it.has_ended()) || IS_FENCED.load(Ordering::Relaxed);
            if is_over && self.free_volume().is_ok() {
                return;
            }
            let next_round = linux::uptime() + ROUND;
            let wake_at =
                term.filter(|_| !is_over).map_or(next_round, |it| it.ends_at().min(next_round));
            if self.alarm.wait(wake_at, None).is_err() {
                thread::sleep(ROUND);
            }
        }
    }

    fn free_volume(&self) -> Result<()> {
        for handle in LoopDevice::backed_by(&self.image_name)? {
            if handle.path() == self.orders.device && handle.label()? == self.orders.label {
                Device { handle, label: self.label }.silence()?;
            }
        }
        // The device shares this open file, so closing it would leave the lock in place.
        Ok(flock(io::stdin(), FlockOperation::Unlock).context("unlock", &self.image_name)?)
    }
}

/// It has a thread of its own, since it reads the shared disk. A manifest that cannot be read is no
/// fence.
fn await_fence(manifest: &Path, label: Label) {
    while !stored::read::<Manifest>(manifest)
        .is_ok_and(|it| it.is_some_and(|it| label.is_void(&it)))
    {
        thread::sleep(ROUND);
    }
    IS_FENCED.store(true, Ordering::Relaxed);
}
