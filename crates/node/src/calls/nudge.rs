//! Carries out the planner's orders for templates, and tells a task that one has changed.

use model::call::{Failure, FailureKind};
use model::{AttemptId, ChangeScript, Exit};
use reconcile::{Nudge, Nudged, TemplateEvent, TemplateOrder};
use tokio::sync::mpsc;

use super::Handle;
use super::control::deliver;

impl Handle {
    /// It never waits.
    pub(crate) fn obey(&self, order: TemplateOrder) {
        match order {
            TemplateOrder::Tend { alloc, task, work, written, has_run } => {
                let Some(spec) = work.task(&task) else { return };
                let host = self.host().clone();
                if !spec.templates.is_empty() {
                    host.tend_templates((alloc, task.clone()), work.clone(), &written);
                }
                if has_run {
                    host.reopen_task_api(alloc, spec);
                    // A template may read a token from the environment.
                    let follow = move || host.templates.follow(alloc, task);
                    self.host().keep_tokens((alloc, spec), &work, follow);
                }
            }
            TemplateOrder::Leave { alloc, task } => {
                self.host().task_api.close(alloc, &task);
                self.host().tokens.forget(alloc, &task);
                self.host().templates.leave(alloc, task);
            }
            TemplateOrder::Nudge(attempt, nudge) => {
                let node = self.clone();
                tokio::spawn(async move {
                    let outcome = node.nudge(attempt.clone(), nudge).await;
                    let event = TemplateEvent::Nudged { attempt: attempt.number, outcome };
                    node.host().templates.tell(attempt.alloc, &attempt.task, event);
                });
            }
        }
    }

    async fn nudge(&self, attempt: AttemptId, nudge: Nudge) -> Nudged {
        let script = match nudge {
            Nudge::Signal(signal) => {
                let sent = self.blocking(move |node| deliver(node.host(), &attempt, signal)).await;
                return if matches!(sent, Ok(Ok(()))) { Nudged::Done } else { Nudged::Unreached };
            }
            Nudge::Script(script) => script,
        };
        // The keeper kills a command whose caller has gone.
        match tokio::time::timeout(script.timeout, self.run_script(attempt, &script)).await {
            Ok(Ok(exit)) if exit.is_success() => Nudged::Done,
            Ok(Ok(exit)) => Nudged::Failed(exit.to_string()),
            Ok(Err(Failure { kind: FailureKind::Invalid, message })) => Nudged::Failed(message),
            Ok(Err(_)) => Nudged::Unreached,
            Err(_) => Nudged::Failed(format!("it did not end within {:?}", script.timeout)),
        }
    }

    /// What it prints is dropped, as that may hold the secrets that it was run for.
    async fn run_script(&self, attempt: AttemptId, script: &ChangeScript) -> Result<Exit, Failure> {
        let AttemptId { alloc, task, .. } = attempt;
        let words: Vec<_> = [&script.command].into_iter().chain(&script.args).cloned().collect();
        let work = self.planner().read(|core| core.work(alloc).cloned());
        let work = work.ok_or_else(|| super::refused(reconcile::Refusal::NoSuchAlloc))?;
        let name = task.clone();
        let command = self.blocking(move |node| {
            let resolve =
                |word: &String| node.host().interpolate(alloc, &work, &name, "change_script", word);
            let command: Result<Vec<_>, _> = words.iter().map(resolve).collect();
            command.map_err(|error| Failure::new(FailureKind::Invalid, error.to_string()))
        });
        let command = command.await??;
        let no_input = mpsc::channel(1).1;
        let (output, mut printed) = mpsc::channel(1);
        let run = async move { self.exec(alloc, task, &command, false, no_input, &output).await };
        tokio::join!(run, async { while printed.recv().await.is_some() {} }).0
    }
}
