//! Tests on the real kernel, and on fixture directories for layouts that a host may not have.
#![allow(clippy::unwrap_used)]

mod apart;
mod cgroups;
mod layouts;
mod mount;
mod tree;

use model::{AllocId, AttemptId, CpuLimit, Limits, MemoryMax};

fn attempt(number: u32) -> AttemptId {
    AttemptId { alloc: AllocId::from_u128(7), task: "web/a b".into(), number }
}

fn limits() -> Limits {
    let cpu = CpuLimit::Share { mhz: 500 };
    Limits { cpu, memory_mb: 64, memory_max: MemoryMax::AsReserved, pids: None }
}

/// Runs `body` on a thread that has given up root.
fn as_nobody(body: impl FnOnce() + Send) {
    let nobody = rustix::process::Uid::from_raw(65_534);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            rustix::thread::set_thread_res_uid(nobody, nobody, nobody).unwrap();
            body();
        });
    });
}
