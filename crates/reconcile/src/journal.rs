//! Gathers changed records into ledger writes, one at a time, and knows which are durable.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::time::Duration;

use model::{AllocId, ClaimId, Index, Uptime};

use crate::alloc::Alloc;
use crate::{Change, Debt, Ledger, Position, Settings, Write};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// A node that restarts offline has only its ledger to go by, so it tells the server nothing that
/// the ledger lacks until this many more tries have failed.
const RETRIES_IF_RELIED_ON: u32 = 4;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Durability {
    Saved,
    Pending,
    /// The last write of this record failed.
    Failing(String),
}

#[derive(Debug, Default)]
pub(crate) struct Journal {
    unsaved: BTreeSet<AllocId>,
    unsaved_position: Option<Position>,
    /// `None` for one that has been paid.
    unsaved_debts: BTreeMap<ClaimId, Option<Debt>>,
    under_way: Option<UnderWay>,
    failure: Option<Failure>,
    /// How often a write is tried again before the node goes on without it.
    patience: u32,
    /// The job version that each stored record refers to, and how many refer to each.
    stored: BTreeMap<AllocId, Index>,
    job_users: BTreeMap<Index, usize>,
    /// Versions that may be stored, and that no stored record refers to.
    unused_jobs: BTreeSet<Index>,
}

#[derive(Debug)]
struct UnderWay {
    allocs: BTreeMap<AllocId, Option<Index>>,
    position: Option<Position>,
    debts: BTreeMap<ClaimId, Option<Debt>>,
    deleted_jobs: BTreeSet<Index>,
}

#[derive(Debug)]
struct Failure {
    error: String,
    allocs: BTreeSet<AllocId>,
    retry_at: Uptime,
    /// How many have failed since the first.
    retries: u32,
}

impl Journal {
    pub fn new(ledger: &Ledger, settings: &Settings) -> Self {
        let unused_jobs = ledger.jobs.keys().copied().collect();
        let patience = settings.restart_offline_after.map_or(0, |_| RETRIES_IF_RELIED_ON);
        let mut journal = Self { unused_jobs, patience, ..Self::default() };
        for (id, record) in &ledger.allocs {
            if ledger.jobs.contains_key(&record.job_index) {
                journal.mark_stored(*id, Some(record.job_index));
            }
        }
        journal
    }

    pub fn changed(&mut self, id: AllocId) {
        self.unsaved.insert(id);
    }

    pub fn debt_changed(&mut self, id: ClaimId, debt: Option<Debt>) {
        self.unsaved_debts.insert(id, debt);
    }

    pub fn debt_durability(&self, id: &ClaimId) -> Durability {
        let under_way = self.under_way.as_ref().is_some_and(|write| write.debts.contains_key(id));
        match self.lasting_failure() {
            _ if !under_way && !self.unsaved_debts.contains_key(id) => Durability::Saved,
            Some(failure) => Durability::Failing(failure.error.clone()),
            None => Durability::Pending,
        }
    }

    pub fn moved_to(&mut self, position: Position) {
        self.unsaved_position = Some(position);
    }

    pub fn is_position_saved(&self) -> bool {
        let under_way = self.under_way.as_ref().and_then(|write| write.position);
        self.unsaved_position.or(under_way).is_none()
    }

    pub fn durability(&self, id: AllocId) -> Durability {
        let under_way = self.under_way.as_ref().is_some_and(|write| write.allocs.contains_key(&id));
        match self.lasting_failure() {
            Some(failure) if failure.allocs.contains(&id) => {
                Durability::Failing(failure.error.clone())
            }
            _ if under_way || self.unsaved.contains(&id) => Durability::Pending,
            _ => Durability::Saved,
        }
    }

    /// Whether waiting would make nothing more durable.
    pub fn is_idle(&self) -> bool {
        let is_saved = self.unsaved.is_empty() && self.unsaved_debts.is_empty();
        self.under_way.is_none() && (is_saved || self.lasting_failure().is_some())
    }

    fn lasting_failure(&self) -> Option<&Failure> {
        self.failure.as_ref().filter(|failure| failure.retries >= self.patience)
    }

    pub fn wake_at(&self) -> Option<Uptime> {
        self.failure.as_ref().filter(|_| self.under_way.is_none()).map(|failure| failure.retry_at)
    }

    pub fn next_write(&mut self, allocs: &BTreeMap<AllocId, Alloc>, now: Uptime) -> Option<Write> {
        let has_news = !self.unsaved.is_empty()
            || !self.unsaved_debts.is_empty()
            || self.unsaved_position.is_some();
        if self.under_way.is_some() || !has_news || self.wake_at().is_some_and(|at| now < at) {
            return None;
        }
        let position = self.unsaved_position.take();
        let mut write: Write = position.map(Change::Position).into_iter().collect();
        let (mut written, mut jobs) = (BTreeMap::new(), BTreeSet::new());
        for id in take(&mut self.unsaved) {
            let known = allocs.get(&id).and_then(|alloc| alloc.known.as_ref());
            written.insert(id, known.map(|known| known.record.job_index));
            let Some(known) = known else {
                write.push(Change::DeleteAlloc(id));
                continue;
            };
            let job = &known.work.job;
            if jobs.insert(job.index) && !self.job_users.contains_key(&job.index) {
                write.push(Change::PutJob(job.clone()));
            }
            write.push(Change::PutAlloc(id, known.record.clone()));
        }
        let deleted_jobs = &take(&mut self.unused_jobs) - &jobs;
        write.extend(deleted_jobs.iter().copied().map(Change::DeleteJob));
        let debts = take(&mut self.unsaved_debts);
        write.extend(debts.clone().into_iter().map(|(id, debt)| match debt {
            Some(debt) => Change::PutDebt(id, debt),
            None => Change::DeleteDebt(id),
        }));
        self.under_way = Some(UnderWay { allocs: written, position, debts, deleted_jobs });
        Some(write)
    }

    /// Returns the allocations and the debts whose durability has changed.
    pub fn written(
        &mut self,
        result: Result<(), String>,
        now: Uptime,
    ) -> (Vec<AllocId>, Vec<ClaimId>) {
        let Some(write) = self.under_way.take() else { return Default::default() };
        let debts = write.debts.keys().cloned().collect();
        let ids: Vec<_> = write.allocs.keys().copied().collect();
        self.failure = match result {
            Ok(()) => {
                write.allocs.into_iter().for_each(|(id, job)| self.mark_stored(id, job));
                None
            }
            Err(error) => {
                self.unsaved.extend(&ids);
                self.unsaved_position = self.unsaved_position.or(write.position);
                self.unused_jobs.extend(write.deleted_jobs);
                for (id, debt) in write.debts {
                    self.unsaved_debts.entry(id).or_insert(debt);
                }
                let allocs = ids.iter().copied().collect();
                let retries = self.failure.as_ref().map_or(0, |it| it.retries.saturating_add(1));
                Some(Failure { error, allocs, retry_at: now + RETRY_PAUSE, retries })
            }
        };
        (ids, debts)
    }

    fn mark_stored(&mut self, id: AllocId, job: Option<Index>) {
        let earlier = match job {
            Some(job) => {
                *self.job_users.entry(job).or_default() += 1;
                self.unused_jobs.remove(&job);
                self.stored.insert(id, job)
            }
            None => self.stored.remove(&id),
        };
        if let Some(job) = earlier
            && let Some(users) = self.job_users.get_mut(&job)
        {
            *users -= 1;
            if *users == 0 {
                self.job_users.remove(&job);
                self.unused_jobs.insert(job);
            }
        }
    }
}
