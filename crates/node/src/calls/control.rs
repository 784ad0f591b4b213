//! Calls that change something: a signal, a restart, the removal of what has ended.

use std::time::Duration;

use keeper::Event;
use model::call::{Failure, FailureKind, RestartScope};
use model::{AllocId, AttemptId, Signal, TaskName};
use reconcile::{Refusal, Standing};

use super::{Handle, LOOK_PATIENCE, internal, refused};
use crate::host::Host;
use crate::planner::now;

/// A keeper answers within a millisecond, unless someone has stopped it.
const KEEPER_PATIENCE: Duration = Duration::from_secs(5);

impl Handle {
    pub(super) async fn signal(
        &self,
        alloc: AllocId,
        task: Option<TaskName>,
        signal: Signal,
    ) -> Result<(), Failure> {
        self.observed(alloc).await?;
        let attempts = self.planner().read(|core| core.running(alloc, task.as_ref()));
        for attempt in attempts.map_err(refused)? {
            // Noted first, so that it comes before the exit that it may cause.
            self.planner().change(|core| core.note_signal(&attempt, signal, now()));
            self.blocking(move |node| deliver(node.host(), &attempt, signal)).await??;
        }
        Ok(())
    }

    pub(super) async fn restart(
        &self,
        alloc: AllocId,
        scope: &RestartScope,
    ) -> Result<(), Failure> {
        self.observed(alloc).await?;
        self.planner().change(|core| core.restart(alloc, scope, now())).map_err(refused)?;
        self.planner().until(Some(alloc), |core| core.saved(alloc)).await.map_err(refused)
    }

    pub(super) async fn collect(&self, only: Option<AllocId>) -> Result<(), Failure> {
        if let Some(alloc) = only {
            self.observed(alloc).await?;
        }
        for alloc in self.planner().change(|core| core.collect(only)).map_err(refused)? {
            let removed = self.planner().until(Some(alloc), |core| match core.standing(alloc) {
                Err(Refusal::NoSuchAlloc) => Some(Ok(())),
                Ok(Standing::Stuck(error)) => Some(Err(internal(error))),
                _ => None,
            });
            tokio::time::timeout(LOOK_PATIENCE, removed).await.map_err(|_| {
                let message = format!(
                    "allocation {alloc} will go once its end is confirmed and its volumes released"
                );
                Failure::new(FailureKind::Unavailable, message)
            })??;
        }
        Ok(())
    }
}

pub(super) fn deliver(host: &Host, attempt: &AttemptId, signal: Signal) -> Result<(), Failure> {
    let not_running = || refused(Refusal::TaskNotRunning { task: attempt.task.clone() });
    let Some(keeper) = host.connect(attempt) else {
        let delivered = host.signal_directly(attempt, signal).map_err(internal)?;
        return if delivered { Ok(()) } else { Err(not_running()) };
    };
    keeper.signal(signal).map_err(|_| not_running())?;
    loop {
        match keeper.receive_within(KEEPER_PATIENCE) {
            Ok(Some(Event::Signalled)) => return Ok(()),
            Ok(Some(Event::Refused { reason })) => return Err(internal(reason)),
            Ok(Some(_)) => {}
            Ok(None) => return Err(not_running()),
            Err(error) => return Err(internal(format!("no answer from the keeper: {error}"))),
        }
    }
}
