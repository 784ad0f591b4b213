//! The node's mind: turns what is wanted, recorded and seen into steps. It does no I/O.
//!
//! [`Reconciler`] takes [`Event`]s and gives back [`Output`]: steps to try, ledger writes and
//! messages for the server. There is no recovery code. An agent that has just started differs from
//! any other only in having more to observe, and in not having heard from the server yet.
//!
//! Planning is per allocation, in two halves. `task` *decides*: it moves the allocation's record on
//! from what has been seen. Once that record is durable, `attempt` *drives*: it walks each
//! attempt's chain of resources, forwards to acquire them and backwards to release them. Images
//! and networks outlive attempts, so `alloc` holds them. Volumes are shared between allocations and
//! outlive them, so `storage` plans those by themselves.
//!
//! | Module | Is about |
//! |---|---|
//! | `reconciler` | The whole node: its loop, its talk with the server, and operators' requests |
//! | `alloc`, with `services` and `templates` | One allocation |
//! | `task` | One task's record |
//! | `attempt`, with `resource` | One run of a task |
//! | `storage` | Volumes and plugins |
//! | `ledger`, `journal` | What is recorded, and which of it is durable |
//! | `settings`, `step`, `seen`, `lease`, `wait` | What passes between the planner and its shell |

mod alloc;
mod attempt;
mod journal;
mod lease;
mod ledger;
mod ranking;
mod reconciler;
mod resource;
mod seen;
mod services;
mod settings;
mod step;
mod storage;
mod task;
mod templates;
mod wait;

pub use lease::{Leases, Tenure, Term};
pub use ledger::{
    Change, Debt, Ledger, OpenAttempt, Position, Prestop, Record, StopCause, Stopping, Write,
};
pub use reconciler::{Event, Notice, Output, Reconciler, Refusal, Standing, Tally};
pub use seen::{CgroupSeen, Ending, Found, KeeperSeen, Note, Outcome, Running, Seen};
pub use services::{
    Aim, CheckRun, Inspection, Offer, OfferError, Offers, Reading, Resolver, offers,
};
pub use settings::Settings;
pub use step::{Action, FixtureAction, Step, StepKind, StepResult, StopTerms, Work};
pub use storage::{
    ClaimView, Endpoint, Level, NamedClaim, Namer, Plugin, Tag, VolumeAction, VolumeSeen,
    VolumeView, VolumeWait,
};
pub use templates::{
    Digest, Nudge, Nudged, RenderedFile, Rendition, Renditions, TemplateEvent, TemplateOrder,
};
pub use wait::Wait;
