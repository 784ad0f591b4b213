//! A deterministic simulator: the server's and the nodes' own cores, on model hosts, under faults.
//!
//! One seed picks the cluster, the jobs, which kinds of fault are on, and when each strikes. A run
//! has three acts. Faults strike while operators work; then the faults end, and everything must
//! come to rest as the jobs ask; then every job is stopped, and nothing may be left. Throughout, the
//! `checker` judges what truly happens on the hosts. It calls no logic of the planners.
//!
//! | Module | Is |
//! |---|---|
//! | `runner` | The way in: runs many seeds, or tells the story of one |
//! | `scenario`, `workload`, `faults` | What a seed picks before its run begins |
//! | `world` | The run: it plays the shells, the network, the operators and the faults |
//! | `server`, `machine`, `host`, `backend`, `clock` | The models that the cores run on |
//! | `checker` | The guarantees |
//! | `trace` | The story of a run, and the counts of many |

mod backend;
mod checker;
mod clock;
mod faults;
pub mod host;
mod machine;
mod runner;
mod scenario;
mod server;
mod trace;
pub mod workload;
mod world;

pub use checker::{Guarantee, Violation};
pub use runner::{Failure, run, trace};
pub use scenario::Faults;
pub use trace::Tally;
