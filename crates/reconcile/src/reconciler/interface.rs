//! What the shell tells the planner, and what it is given to do.

use std::collections::BTreeSet;

use model::protocol::{FromNode, ToNode};
use model::{AllocId, FixtureId, TaskName, Uptime};

use crate::{CheckRun, Endpoint, Inspection, Leases, Notice, Offers, Reading, Step, StepResult};
use crate::{TemplateEvent, TemplateOrder, Write};

#[derive(Debug, Clone)]
pub enum Event {
    Connected,
    Disconnected,
    Message(ToNode),
    Finished(Step, StepResult),
    /// The answer to [`Output::write`].
    Written(Result<(), String>),
    /// A hint that a keeper or a directory of this allocation is worth another look.
    Changed(AllocId),
    /// Words for people on an acquisition that is under way.
    Progress(FixtureId, String),
    Described(AllocId, Offers),
    Checked(CheckRun, Reading),
    Template(AllocId, TaskName, TemplateEvent),
    /// Every plugin that is not run as a job. It comes before the first plan, and on any change.
    Plugins(BTreeSet<Endpoint>),
}

#[derive(Debug, Default)]
pub struct Output {
    /// If they have changed. The host must have them before any of `steps` or `messages` goes out.
    pub leases: Option<Leases>,
    pub steps: Vec<Step>,
    /// Acquisitions under way that nobody awaits any more. Each must still be answered. One may be
    /// among `steps`, so those go out first.
    pub abandoned: Vec<FixtureId>,
    /// Each must be answered.
    pub inspections: Vec<Inspection>,
    /// They go out before `steps`.
    pub templates: Vec<TemplateOrder>,
    pub write: Option<Write>,
    pub messages: Vec<FromNode>,
    pub notices: Vec<Notice>,
    /// The allocations that were planned, of which anything may have changed.
    pub planned: Vec<AllocId>,
    /// When to plan again if no event comes first.
    pub wake_at: Option<Uptime>,
}
