//! Which loop devices Tentpeg uses. A ban on discards can last as long as the device does, through
//! every later attachment. So Tentpeg makes devices of its own, far above the host's, and removes them.

use std::fs::File;
use std::path::Path;

use rustix::io::Errno;

use crate::ioctl::ioctl;
use crate::mount::MountTable;
use crate::{Context, Result};

pub(super) const CONTROL: &str = "/dev/loop-control";
const FIRST_OWN: u32 = 2000;

const LOOP_CTL_ADD: u32 = 0x4C80;
const LOOP_CTL_REMOVE: u32 = 0x4C81;
const LOOP_CTL_GET_FREE: u32 = 0x4C82;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LoopNumber(u32);

/// Offers devices that are free at the moment. Another process may be first to take one.
pub(super) struct FreeLoops {
    control: File,
    /// `None` where a new device would get no node, as in a container. The host's are used there.
    next_own: Option<u32>,
}

impl FreeLoops {
    pub fn new() -> Result<Self> {
        let control = File::open(CONTROL).context("open", CONTROL)?;
        let table = MountTable::own()?;
        let gets_nodes = table.mounts.iter().any(|mount| {
            mount.point == Path::new("/dev")
                && mount.filesystem == "devtmpfs"
                && table.is_visible(mount)
        });
        Ok(Self { control, next_own: gets_nodes.then_some(FIRST_OWN) })
    }

    pub fn offer(&mut self) -> Result<LoopNumber> {
        let Some(mut number) = self.next_own else {
            // SAFETY: the request takes no argument.
            let free = unsafe { ioctl(&self.control, LOOP_CTL_GET_FREE, 0) };
            return free.map(LoopNumber).context("get a loop device from", CONTROL);
        };
        while Path::new(&format!("/sys/block/loop{number}/loop")).exists() {
            number += 1;
        }
        self.next_own = Some(number + 1);
        // SAFETY: the request takes a number.
        match unsafe { ioctl(&self.control, LOOP_CTL_ADD, number as usize) } {
            Ok(_) | Err(Errno::EXIST) => Ok(LoopNumber(number)),
            Err(errno) => Err(errno).context("get a loop device from", CONTROL),
        }
    }
}

impl LoopNumber {
    pub(super) fn of(name: &str) -> Option<Self> {
        name.strip_prefix("loop")?.parse().ok().map(Self)
    }

    pub(super) fn name(self) -> String {
        format!("loop{}", self.0)
    }

    pub(super) fn is_own(self) -> bool {
        self.0 >= FIRST_OWN
    }

    /// Removes the device if it is Tentpeg's own and nothing uses it. One that stays is used again.
    /// It takes some tens of milliseconds.
    pub fn remove_if_unused(self) {
        if let Some(control) = File::open(CONTROL).ok().filter(|_| self.is_own()) {
            // SAFETY: the request takes a number.
            let _ = unsafe { ioctl(control, LOOP_CTL_REMOVE, self.0 as usize) };
        }
    }
}
