//! The planner as the node's tasks share it, and the one loop that feeds it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use model::{AllocId, Now, Uptime};
use reconcile::{Event, Notice, Reconciler, Refusal, Step, Write};
use rpc::{Link, LinkEvent};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::{Notify, watch};

use crate::chronicle::{Chronicle, alloc_of};
use crate::executor::Executor;
use crate::{Handle, lock};

/// How long the summary of a start waits for all that was found to settle.
const SUMMARY_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) fn now() -> Now {
    Now { wall: linux::now(), uptime: linux::uptime() }
}

/// The planner does no I/O, so nobody holds it for long.
pub(crate) struct Planner {
    core: Mutex<Reconciler>,
    /// Locked only while `core` is.
    pub chronicle: Mutex<Chronicle>,
    has_news: Notify,
    watchers: Mutex<Watchers>,
    /// The allocations whose first look a caller waits for. Locked only while `core` is.
    awaited: Mutex<BTreeSet<AllocId>>,
}

impl Planner {
    pub fn new(core: Reconciler) -> Self {
        let chronicle = Mutex::new(Chronicle::new(&core, linux::now()));
        Self {
            core: Mutex::new(core),
            chronicle,
            has_news: Notify::new(),
            watchers: Mutex::default(),
            awaited: Mutex::default(),
        }
    }

    pub fn read<T>(&self, read: impl FnOnce(&Reconciler) -> T) -> T {
        read(&lock(&self.core))
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Reconciler) -> T) -> T {
        let result = change(&mut lock(&self.core));
        self.has_news.notify_one();
        result
    }

    /// Waits for `check` to give an answer, trying it whenever `alloc` has been planned.
    pub async fn until<T>(
        &self,
        alloc: Option<AllocId>,
        mut check: impl FnMut(&Reconciler) -> Option<T>,
    ) -> T {
        loop {
            let mut planned = lock(&self.watchers).add(alloc);
            if let Some(answer) = self.read(&mut check) {
                return answer;
            }
            let _ = planned.changed().await;
        }
    }

    /// Waits until the node has looked at the allocation, if it has it at all. A node that has just
    /// started has all the others to look at too, and takes this one first.
    pub async fn observed(&self, alloc: AllocId) -> Result<(), Refusal> {
        self.until(None, |core| match core.running(alloc, None) {
            Err(Refusal::NotYet) => {
                if lock(&self.awaited).insert(alloc) {
                    self.has_news.notify_one();
                }
                None
            }
            Err(Refusal::NoSuchAlloc) => Some(Err(Refusal::NoSuchAlloc)),
            _ => Some(Ok(())),
        })
        .await
    }

    fn still_awaited(&self, core: &Reconciler) -> BTreeSet<AllocId> {
        let mut awaited = lock(&self.awaited);
        awaited.retain(|id| core.running(*id, None) == Err(Refusal::NotYet));
        awaited.clone()
    }
}

/// Those who wait for an allocation to be planned or, under `None`, for any plan.
#[derive(Default)]
struct Watchers(BTreeMap<Option<AllocId>, watch::Sender<()>>);

impl Watchers {
    fn add(&mut self, alloc: Option<AllocId>) -> watch::Receiver<()> {
        if !self.0.contains_key(&alloc) {
            // An allocation that has gone is never planned again.
            self.0.retain(|_, sender| !sender.is_closed());
        }
        self.0.entry(alloc).or_default().subscribe()
    }

    /// Dropping a sender wakes its watchers.
    fn wake(&mut self, planned: &[AllocId]) {
        for key in planned.iter().copied().map(Some).chain([None]) {
            self.0.remove(&key);
        }
    }
}

pub(crate) struct Loop {
    pub node: Handle,
    pub planner: Arc<Planner>,
    pub link: Link,
    pub events: UnboundedReceiver<Event>,
    pub executor: Executor,
    pub ledger: UnboundedSender<Write>,
}

impl Loop {
    /// Ends only if the ledger's writer has, as no intent could be recorded from then on.
    pub async fn run(mut self) {
        let mut events = Vec::new();
        let mut summary_due = Some(linux::uptime() + SUMMARY_PATIENCE);
        loop {
            let wake_at = self.plan(events.drain(..));
            summary_due = summary_due.filter(|due| !self.log_start(*due));
            if !self.events.is_empty() {
                // The tasks that the plan has woken wait for this very thread.
                tokio::task::yield_now().await;
            }
            let wake_at = wake_at.into_iter().chain(summary_due).min();
            let pause = wake_at.map(|time| time.since(linux::uptime()));
            tokio::select! {
                _ = self.events.recv_many(&mut events, usize::MAX) => {}
                Some(event) = self.link.events.recv() => events.extend(self.translate(event)),
                () = self.ledger.closed() => return,
                () = self.planner.has_news.notified() => {}
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            }
        }
    }

    /// Returns whether it was time to: all that was found has settled, or `due` has come.
    fn log_start(&self, due: Uptime) -> bool {
        let is_due = linux::uptime() >= due;
        let start =
            self.planner.read(|core| (is_due || core.has_settled()).then(|| core.startup()));
        start.inspect(|start| tracing::info!("the node {start}")).is_some()
    }

    fn translate(&self, event: LinkEvent) -> Option<Event> {
        match event {
            LinkEvent::Connected => Some(Event::Connected),
            LinkEvent::Disconnected => Some(Event::Disconnected),
            LinkEvent::Message(message) => Some(Event::Message(message)),
            LinkEvent::Call(call) => {
                self.node.answer(call);
                None
            }
        }
    }

    fn plan(&self, events: impl Iterator<Item = Event>) -> Option<Uptime> {
        let (mut core, now) = (lock(&self.planner.core), now());
        events.for_each(|event| core.handle(event, now));
        let mut output = core.plan(now);
        let awaited = self.planner.still_awaited(&core);
        let is_awaited = |step: &Step| alloc_of(step).is_some_and(|id| awaited.contains(&id));
        output.steps.sort_by_key(|step| !is_awaited(step));
        let mut chronicle = lock(&self.planner.chronicle);
        let news: Vec<_> =
            output.planned.iter().flat_map(|id| chronicle.news(&core, *id)).collect();
        let job_of = |step| Some(core.slot(alloc_of(step)?)?.job.clone());
        let jobs: Vec<_> = output.steps.iter().map(job_of).collect();
        drop((chronicle, core));
        output.leases.into_iter().for_each(|leases| self.executor.renew(leases));
        output.messages.into_iter().for_each(|message| self.link.sender.send(message));
        if let Some(write) = output.write {
            let _ = self.ledger.send(write);
        }
        output.templates.into_iter().for_each(|order| self.node.obey(order));
        output.steps.into_iter().zip(jobs).for_each(|(step, job)| self.executor.submit(step, job));
        awaited.into_iter().for_each(|id| self.executor.hasten(id));
        output.abandoned.iter().for_each(|id| self.executor.abandon(id));
        output.inspections.into_iter().for_each(|it| self.executor.inspect(self.node.clone(), it));
        news.into_iter().for_each(|entry| entry.log());
        for notice in output.notices {
            let node = self.node.id();
            match notice {
                Notice::Registered { .. } | Notice::Moved { .. } => {
                    tracing::info!(%node, "{notice}")
                }
                _ => tracing::warn!(%node, error = %notice, "this node and its server disagree"),
            }
        }
        lock(&self.planner.watchers).wake(&output.planned);
        output.wake_at
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    #[test]
    fn nothing_is_kept_for_watchers_that_have_left() {
        let (mut watchers, id) = (Watchers::default(), |number| Uuid::from_u128(number).into());
        let staying = watchers.add(Some(id(0)));
        (1..100).for_each(|number| drop(watchers.add(Some(id(number)))));
        assert_eq!(watchers.0.len(), 2);
        assert!(staying.has_changed().is_ok());
        watchers.wake(&[id(0)]);
        assert!(staying.has_changed().is_err());
    }
}
