//! The keeper: a task's parent and subreaper, which outlives the agent. It writes the task's logs,
//! finishes any stop that has begun, and saves how the task ended.
//!
//! ```text
//! agent --Spawner::launch--> spawner --fork--> keeper --spawn--> task
//!   |                                           |  |
//!   +---------------- Connection ---------------+  +--> RunDir (token, record), ExitsDir, logs
//! ```
//!
//! The agent's side is [`Spawner`], [`Connection`], [`RunDir`] and [`ExitsDir`], all synchronous.
//! The other two processes both start from [`run_spawner`].

mod connection;
mod container;
pub mod crash;
mod exec_io;
mod exits;
mod keep;
mod launch;
mod protocol;
mod record;
mod run_dir;
mod sealed;
mod spawner;
mod spawner_process;
mod token;
mod wire;

pub use connection::Connection;
pub use container::{Container, Root, Source, Stage};
pub use exec_io::{ExecPipes, ExecStdio, Terminal, WindowSize};
pub use exits::ExitsDir;
pub use keep::{STOP_SIGNAL, attempt_kept_by, attempt_leased_by};
pub use launch::{Launch, Logs};
pub use linux::cgroup::{DeviceKind, DeviceRule};
pub use protocol::{Event, ExecRequest, PROTOCOL_VERSION, Phase, Request, State};
pub use record::{Ending, Outcome, Record};
pub use run_dir::{RunDir, Settlement, Token};
pub use sealed::Damage;
pub use spawner::{LaunchError, Launched, Spawner};
pub use spawner_process::{SPAWNER_ARG, run_spawner};
