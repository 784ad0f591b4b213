//! Control groups, on v1, hybrid and v2 hosts.
//!
//! In each hierarchy that it uses, an agent owns one tree:
//!
//! ```text
//! tentpeg.INSTANCE/
//!     keepers/     the spawner and every keeper
//!     ATTEMPT/     one attempt's processes
//!     shared/      only where `cpuset` is: the cores that no task has reserved
//! ```
//!
//! `shared/` makes a change of reserved cores one write, however many tasks there are. A task that
//! has no cores of its own sits in `shared/` itself where `cpuset` has a v1 hierarchy to itself, and
//! in `shared/ATTEMPT/` on v2.

mod device_program;
mod devices;
mod files;
mod group;
mod hierarchy;
mod instance;
mod kill;
mod limits;
mod protection;
mod room;
mod survey;
mod usage;

pub use devices::{DeviceKind, DeviceRule};
pub use group::{Cgroup, Entrance, Freezer, Observed};
pub use hierarchy::{Controller, make_hierarchies_read_only};
pub use instance::{Cgroups, Unavailable};
pub use kill::Removal;
pub use room::{Need, Room};
pub use survey::Survey;
pub use usage::Usage;
