//! Renders tasks' templates, and keeps them up to date.
//!
//! Each task that has any gets one async task, its `tender`, which holds the watches. It has the work
//! done at a `desk`, on a worker thread. What follows a change is the planner's to decide.

mod desk;
mod draft;
mod env_file;
mod own_services;
mod tender;
mod variables;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use model::{AllocId, TaskName};
use reconcile::{Event, Renditions, TemplateEvent, Work};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use self::desk::Desk;
pub(crate) use self::desk::Readiness;
use self::tender::{Request, Tender};
use crate::environment::Variables;
use crate::host::Host;
use crate::lanes::Lanes;
use crate::lock;

pub(crate) struct Templates {
    tended: Mutex<BTreeMap<(AllocId, TaskName), Tended>>,
    lanes: Lanes,
    events: UnboundedSender<Event>,
}

struct Tended {
    /// Dropping it ends the tender.
    requests: UnboundedSender<Request>,
    /// From the templates that have `env = true`, for the coming launch and for change scripts.
    variables: Variables,
    /// The latest, whose services an update in place may have changed.
    work: Arc<Work>,
}

impl Templates {
    pub fn new(events: UnboundedSender<Event>) -> Self {
        Self { tended: Mutex::default(), lanes: Lanes::for_programs(), events }
    }

    pub fn leave(&self, alloc: AllocId, task: TaskName) {
        lock(&self.tended).remove(&(alloc, task));
    }

    /// Has all of a task's files made ready. Dropping the receiver withdraws that.
    pub fn prepare(&self, alloc: AllocId, task: &TaskName) -> UnboundedReceiver<Readiness> {
        let (sender, receiver) = unbounded_channel();
        if let Some(tended) = lock(&self.tended).get(&(alloc, task.clone())) {
            let _ = tended.requests.send(Request::Prepare(sender));
        }
        receiver
    }

    /// Has the files of a task that has run kept up to date.
    pub fn follow(&self, alloc: AllocId, task: TaskName) {
        if let Some(tended) = lock(&self.tended).get(&(alloc, task)) {
            let _ = tended.requests.send(Request::Follow);
        }
    }

    pub fn variables(&self, alloc: AllocId, task: &TaskName) -> Variables {
        let tended = lock(&self.tended);
        tended.get(&(alloc, task.clone())).map(|it| it.variables.clone()).unwrap_or_default()
    }

    pub fn revise(&self, alloc: AllocId, work: &Arc<Work>) {
        let mut tended = lock(&self.tended);
        for task in work.tasks() {
            if let Some(tended) = tended.get_mut(&(alloc, task.name.clone())) {
                tended.work = work.clone();
            }
        }
    }

    fn latest_work(&self, alloc: AllocId, task: &TaskName) -> Option<Arc<Work>> {
        lock(&self.tended).get(&(alloc, task.clone())).map(|it| it.work.clone())
    }

    fn set_variables(&self, alloc: AllocId, task: &TaskName, variables: Variables) {
        if let Some(tended) = lock(&self.tended).get_mut(&(alloc, task.clone())) {
            tended.variables = variables;
        }
    }

    pub fn tell(&self, alloc: AllocId, task: &TaskName, event: TemplateEvent) {
        let _ = self.events.send(Event::Template(alloc, task.clone(), event));
    }
}

impl Host {
    /// Gets ready to render a task's templates. Call it within a runtime.
    pub fn tend_templates(
        self: &Arc<Self>,
        (alloc, task): (AllocId, TaskName),
        work: Arc<Work>,
        written: &Renditions,
    ) {
        let mut tended = lock(&self.templates.tended);
        tended.entry((alloc, task.clone())).or_insert_with(|| {
            let (requests, receiver) = unbounded_channel();
            if let Some(desk) = Desk::new(self.clone(), alloc, work.clone(), &task, written) {
                tokio::spawn(Tender::new(receiver).run(desk));
            }
            Tended { requests, variables: Variables::new(), work }
        });
    }
}
