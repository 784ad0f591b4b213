//! Keeping how the task ended. Each of the three copies, the last being the farewell, stands in if
//! the others fail.

use model::{AttemptId, Timestamp};

use crate::crash::{self, Point};
use crate::launch::Setup;
use crate::record::Entry;
use crate::token::HeldToken;
use crate::{Ending, Outcome};

pub(super) struct Recorder<'a> {
    pub token: HeldToken,
    pub started_at: Timestamp,
    attempt: &'a AttemptId,
    setup: &'a Setup,
    /// Whether saving worked, once it has been tried.
    saved: Option<bool>,
}

impl<'a> Recorder<'a> {
    pub fn new(
        token: HeldToken,
        started_at: Timestamp,
        attempt: &'a AttemptId,
        setup: &'a Setup,
    ) -> Self {
        Self { token, started_at, attempt, setup, saved: None }
    }

    /// Writes the outcome in the token, where it outlives this process. That costs no sync.
    pub fn record(&mut self, ending: Ending, stop_asked: bool, lease_ran_out: bool) -> Outcome {
        let outcome = Outcome {
            ending,
            boot_id: self.setup.boot_id,
            started_at: self.started_at,
            finished_at: linux::now(),
            stop_asked: stop_asked || lease_ran_out,
            lease_ran_out,
        };
        let _ = self.token.append(&Entry::Ended(outcome.clone()));
        crash::reach(Point::OutcomeRecorded);
        outcome
    }

    /// Makes the outcome outlive a power cut too, ahead of [`Self::finish`]. It tries only once.
    pub fn save_early(&mut self, outcome: &Outcome) {
        if self.saved.is_none() {
            self.save(outcome);
        }
    }

    /// From here on the keeper counts as gone.
    pub fn finish(mut self, outcome: &Outcome) {
        if self.saved != Some(true) {
            self.save(outcome);
        }
        self.token.release();
        crash::reach(Point::Released);
    }

    fn save(&mut self, outcome: &Outcome) {
        self.saved = Some(self.setup.exits_dir.save(self.attempt, outcome).is_ok());
        crash::reach(Point::ExitSaved);
    }
}
