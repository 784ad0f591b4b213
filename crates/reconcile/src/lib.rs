//! The node's mind: turns what is wanted, recorded and seen into steps. It does no I/O.
//!
//! [`Reconciler`] takes [`Event`]s and gives back [`Output`]: steps to try, ledger writes and
//! messages for the server. There is no recovery code. An agent that has just started differs from
//! any other only in having more to observe, and in not having heard from the server yet.
//!
//! Planning is per allocation, in two halves. `task` *decides*: it moves the allocation's record on
//! from what has been seen. Once that record is durable, `attempt` *drives*: it walks each
//! attempt's chain of resources, forwards to acquire them and backwards to release them. Images
//! and networks outlive attempts, so `fixture` holds them for the allocation. Volumes are shared
//! between allocations and outlive them, so `storage` plans those by themselves.

mod alloc;
mod assignment;
mod attempt;
mod fixture;
mod goals;
mod journal;
mod lease;
mod ledger;
mod lifecycle;
mod outbox;
mod probation;
mod ranking;
mod reconciler;
mod requests;
mod resource;
mod restart;
mod seen;
mod services;
mod session;
mod step;
mod storage;
mod task;
mod templates;
mod wait;

pub use lease::{Leases, Tenure, Term};
pub use ledger::{
    Change, Debt, Ledger, OpenAttempt, Position, Prestop, Record, StopCause, Stopping, Write,
};
pub use reconciler::{Event, Output, Reconciler, Settings, Tally};
pub use requests::{Refusal, Standing};
pub use seen::{CgroupSeen, Ending, Found, KeeperSeen, Note, Outcome, Running, Seen};
pub use services::{
    Aim, CheckRun, Inspection, Offer, OfferError, Offers, Reading, Resolver, offers,
};
pub use session::Notice;
pub use step::{Action, FixtureAction, Step, StepKind, StepResult, StopTerms, Work};
pub use storage::{
    ClaimView, Endpoint, Level, NamedClaim, Namer, Plugin, Tag, VolumeAction, VolumeSeen,
    VolumeView, VolumeWait,
};
pub use templates::{
    Digest, Nudge, Nudged, RenderedFile, Rendition, Renditions, TemplateEvent, TemplateOrder,
};
pub use wait::Wait;
