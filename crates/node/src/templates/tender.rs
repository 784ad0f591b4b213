//! Wakes for one task when a finding changes, a change has settled, or a launch needs its files.

use std::collections::{BTreeMap, BTreeSet};
use std::future::{pending, poll_fn};
use std::task::Poll;
use std::time::{Duration, Instant};

use model::inquiry::{Asker, Inquiry};
use rpc::Watch;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use super::desk::{Desk, Readiness};
use super::draft::Findings;

/// How long a launch waits to hear from a server before it makes do with the files that it has.
const SERVER_PATIENCE: Duration = Duration::from_secs(2);

pub(super) enum Request {
    Prepare(UnboundedSender<Readiness>),
    /// The task has run, so its files are to be kept up to date.
    Follow,
}

pub(super) struct Tender {
    requests: UnboundedReceiver<Request>,
    watches: BTreeMap<Inquiry, Watch>,
    launch: Option<Launch>,
    is_following: bool,
    wake_at: Option<Instant>,
}

struct Launch {
    answers: UnboundedSender<Readiness>,
    /// `None` once it has passed.
    patient_until: Option<Instant>,
}

impl Tender {
    pub fn new(requests: UnboundedReceiver<Request>) -> Self {
        Self {
            requests,
            watches: BTreeMap::new(),
            launch: None,
            is_following: false,
            wake_at: None,
        }
    }

    pub async fn run(mut self, mut desk: Desk) {
        while self.wait().await {
            let Some(back) = self.work_at(desk).await else { return };
            desk = back;
            self.watch(&desk, desk.inquiries());
        }
    }

    /// Returns whether the task is still to be tended.
    async fn wait(&mut self) -> bool {
        let wake_at = self.wake_at.take();
        let timer = async {
            match wake_at {
                Some(time) => tokio::time::sleep_until(time.into()).await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            request = self.requests.recv() => match request {
                Some(Request::Prepare(answers)) => {
                    let patient_until = Some(Instant::now() + SERVER_PATIENCE);
                    self.launch = Some(Launch { answers, patient_until });
                }
                Some(Request::Follow) => self.is_following = true,
                None => return false,
            },
            () = any_change(&mut self.watches) => {}
            () = timer => {}
        }
        true
    }

    /// `None` if the work panicked. Each later launch then fails, for want of an answer.
    async fn work_at(&mut self, mut desk: Desk) -> Option<Desk> {
        let known =
            self.watches.iter().filter_map(|(it, watch)| Some((it.clone(), watch.latest()?)));
        let (findings, lanes): (Findings, _) = (known.collect(), desk.host.templates.lanes.clone());
        if let Some(mut launch) = self.launch.take().filter(|it| !it.answers.is_closed()) {
            launch.patient_until.take_if(|until| *until <= Instant::now());
            let is_patient = launch.patient_until.is_some();
            let work = move || (desk.prepare(findings, is_patient), desk);
            let (readiness, desk) = lanes.run(work).await.ok()?;
            let is_waiting = matches!(readiness, Readiness::Waiting(_));
            if launch.answers.send(readiness).is_ok() && is_waiting {
                (self.wake_at, self.launch) = (launch.patient_until, Some(launch));
            }
            return Some(desk);
        }
        if self.is_following {
            (self.wake_at, desk) = lanes.run(move || (desk.follow(findings), desk)).await.ok()?;
        }
        Some(desk)
    }

    fn watch(&mut self, desk: &Desk, inquiries: BTreeSet<Inquiry>) {
        self.watches.retain(|inquiry, _| inquiries.contains(inquiry));
        for inquiry in inquiries {
            self.watches.entry(inquiry).or_insert_with_key(|inquiry| {
                let asker = Asker::Task { alloc: desk.alloc, task: desk.task().name.clone() };
                desk.host.inquirer.watch(asker, inquiry.clone())
            });
        }
    }
}

/// Takes in every change that there is, so that many cost one rendering.
async fn any_change(watches: &mut BTreeMap<Inquiry, Watch>) {
    let mut changes: Vec<_> = watches.values_mut().map(|watch| Box::pin(watch.changed())).collect();
    poll_fn(|context| {
        let polled = changes.iter_mut().map(|change| change.as_mut().poll(context));
        if polled.filter(Poll::is_ready).count() > 0 { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
