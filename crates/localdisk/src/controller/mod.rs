//! The calls of CSI's controller service. They work on a disk's files, and can run on any node that
//! has the disk.

mod attach;
mod copy;
mod create;
mod list;

pub use copy::Cancellation;
