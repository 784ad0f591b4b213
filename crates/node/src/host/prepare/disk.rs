//! The ephemeral disk of the instance's last allocation. No failure here fails a task or leaves it an
//! empty disk: it is told, and the transfer goes on from its bookmark.

use std::time::{Duration, Instant};

use linux::apart;
use model::call::{Output, Request};
use model::disk::{Bookmark, Heritage, Parcel, Piece};
use model::{AllocId, AttemptId, DiskCarry, TaskName};

use super::{Failure, Preparing};
use crate::ephemeral::{Error, Estate, Stage};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How much work a crash can lose, and how often progress is told.
const BOOKMARK_INTERVAL: Duration = Duration::from_secs(5);

impl Preparing<'_> {
    pub(super) fn carry_disk(&self) -> Result<(), Failure> {
        let estate = Estate { allocs: self.host.layout.allocs(), alloc: self.id.alloc };
        let mut carrier =
            Carrier { preparing: self, estate, told: String::new(), pause: FIRST_PAUSE };
        loop {
            let trouble = match carrier.advance() {
                Ok(true) => return Ok(()),
                Ok(false) => continue,
                Err(Failure::Passing(trouble)) => trouble,
                Err(other) => return Err(other),
            };
            carrier.wait(&trouble);
            self.wait_for(async { tokio::time::sleep(carrier.pause).await })?;
            carrier.pause = (carrier.pause * 2).min(LONGEST_PAUSE);
        }
    }
}

struct Carrier<'a> {
    preparing: &'a Preparing<'a>,
    estate: Estate,
    told: String,
    pause: Duration,
}

impl Carrier<'_> {
    /// Returns whether the disk is settled.
    fn advance(&mut self) -> Result<bool, Failure> {
        match self.on_disk(Estate::stage).map_err(Failure::passing)? {
            Stage::Settled => return Ok(true),
            Stage::Received => {
                let tasks = self.make_directories()?;
                self.on_disk(move |estate| estate.install(&tasks)).map_err(Failure::passing)?;
            }
            Stage::Awaited(bookmark) => self.ask(bookmark)?,
        }
        Ok(false)
    }

    fn ask(&mut self, resume: Option<Bookmark>) -> Result<(), Failure> {
        let host = self.preparing.host;
        let leader = host.preparations.leader.as_ref();
        let (client, secret) = leader.ok_or_else(|| Failure::for_good("the node has no server"))?;
        let (secret, begun) = (secret.map(|it| it.0.to_string()), resume.as_ref().map(|it| it.of));
        let request = Request::Inherit { alloc: self.estate.alloc, resume };
        let call = async { client.call(host.info.id, request, secret.as_deref()) };
        let mut answers = self.preparing.wait_for(call)?;
        let mut transfer = Transfer { bytes: 0, synced_at: Instant::now() };
        loop {
            match self.preparing.wait_for(answers.output.recv())? {
                Some(Output::Heritage(Heritage::Nothing(why))) => return self.do_without(why),
                Some(Output::Heritage(Heritage::Awaited(why))) => self.wait(&why),
                Some(Output::Heritage(Heritage::Here(earlier))) => return self.take_from(earlier),
                Some(Output::Heritage(Heritage::Elsewhere(earlier, _)))
                    if begun != Some(earlier) =>
                {
                    self.on_disk(Estate::discard_copy).map_err(Failure::passing)?;
                }
                Some(Output::Parcel(parcel)) => {
                    let is_last = parcel.next.is_none();
                    self.receive(parcel, &mut transfer)?;
                    if is_last {
                        self.tell("Copied the ephemeral disk from another node".to_owned());
                        return Ok(());
                    }
                }
                Some(Output::Failed(failure)) => return Err(Failure::passing(failure)),
                Some(_) => {}
                None => return Err(Failure::passing("the transfer was cut off")),
            }
        }
    }

    fn receive(&mut self, parcel: Parcel, transfer: &mut Transfer) -> Result<(), Failure> {
        let size = |(_, piece): &(_, Piece)| {
            if let Piece::Bytes { data, .. } = piece { data.0.len() } else { 0 }
        };
        transfer.bytes += parcel.pieces.iter().map(size).sum::<usize>();
        let syncs = transfer.synced_at.elapsed() >= BOOKMARK_INTERVAL;
        self.on_disk(move |estate| estate.receive(&parcel, syncs)).map_err(Failure::passing)?;
        if syncs {
            (transfer.synced_at, self.pause) = (Instant::now(), FIRST_PAUSE);
            self.tell(format!(
                "Copying the ephemeral disk: {} MiB in this transfer",
                transfer.bytes >> 20
            ));
        }
        Ok(())
    }

    fn take_from(&mut self, earlier: AllocId) -> Result<(), Failure> {
        let tasks = self.make_directories()?;
        let carry = self.preparing.work.group().map(|group| group.disk_carry);
        match self.on_disk(move |estate| estate.take_from(earlier, &tasks)) {
            Ok(()) => {
                self.tell(format!("Took over the ephemeral disk of allocation {}", earlier.short()))
            }
            // Without `migrate`, the job does not count on having it.
            Err(gone @ Error::Gone(_)) if carry != Some(DiskCarry::AnyNode) => {
                return self.do_without(Some(gone.to_string()));
            }
            Err(error) => return Err(Failure::passing(error)),
        }
        Ok(())
    }

    fn do_without(&mut self, why: Option<String>) -> Result<(), Failure> {
        if let Some(why) = why {
            self.tell(format!("Starting with an empty ephemeral disk: {why}"));
        }
        self.on_disk(Estate::settle).map_err(Failure::passing)
    }

    /// Of tasks that start later too, since the whole disk moves at once.
    fn make_directories(&self) -> Result<Vec<TaskName>, Failure> {
        let Preparing { host, work, .. } = self.preparing;
        let make = |task: &model::Task| {
            let attempt =
                AttemptId { alloc: self.estate.alloc, task: task.name.clone(), number: 0 };
            Ok(host.make_directory(&attempt, work).map(|()| attempt.task)?)
        };
        work.tasks().iter().map(make).collect()
    }

    fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Estate) -> Result<T, Error> + Clone + Send + 'static,
    ) -> Result<T, Error> {
        let estate = self.estate.clone();
        apart(move || work(&estate))
    }

    fn wait(&mut self, why: &str) {
        let own = self.estate.alloc.short();
        self.tell(format!("Waiting for the ephemeral disk: {why}. To do without it, run `tentpeg alloc stop {own}`"));
    }

    fn tell(&mut self, words: String) {
        if self.told != words {
            self.preparing.tell(&words);
            self.told = words;
        }
    }
}

struct Transfer {
    bytes: usize,
    synced_at: Instant,
}
