//! The threads that steps do their blocking work on, and the queue for them.
//!
//! A thread that has finished one piece of work takes the next without sleeping, so a burst of steps
//! costs few wake-ups.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use model::AllocId;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use crate::lock;

/// Steps are mostly kernel work, so more at once would only add threads.
const LANES: usize = 8;
/// Work that takes longer may be hung. It keeps its thread, and gives up its lane to the others.
const LANE_TIME: Duration = Duration::from_millis(100);
/// The same for a runtime or a chain of CNI plugins, which take far longer even when all is well.
const PROGRAM_LANE_TIME: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("it ended on an internal error")]
pub(crate) struct Panicked;

/// Use it within a runtime.
#[derive(Clone)]
pub(crate) struct Lanes {
    state: Arc<Mutex<State>>,
    lane_time: Duration,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<(Option<AllocId>, Work)>,
    /// The threads that have a lane, each with the time at which it loses that.
    taken: BTreeMap<ThreadNumber, Instant>,
    last_number: ThreadNumber,
    /// Whether a task is there to hand on the lanes of work that hangs.
    is_watched: bool,
}

type Work = Box<dyn FnOnce() + Send>;
type ThreadNumber = u64;

impl Lanes {
    pub fn new() -> Self {
        Self { state: Arc::default(), lane_time: LANE_TIME }
    }

    /// For steps that run programs. In the usual lanes each would pass for hung, and a hundred
    /// containers would start a hundred runtimes at once.
    pub fn for_programs() -> Self {
        Self { lane_time: PROGRAM_LANE_TIME, ..Self::new() }
    }

    /// Has `work` done in its turn. It never waits.
    pub fn queue(&self, alloc: Option<AllocId>, work: impl FnOnce() + Send + 'static) {
        let mut state = lock(&self.state);
        state.waiting.push_back((alloc, Box::new(work)));
        if self.fill(&mut state).is_some() && !std::mem::replace(&mut state.is_watched, true) {
            tokio::spawn(self.clone().watch());
        }
    }

    /// The work is left undone if this is dropped before its turn.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Panicked> {
        let (sender, result) = oneshot::channel();
        self.queue(None, move || {
            if !sender.is_closed() {
                drop(sender.send(work()));
            }
        });
        result.await.map_err(|_| Panicked)
    }

    /// Puts what has been queued for an allocation before all else, since someone waits for it.
    pub fn hasten(&self, alloc: AllocId) {
        let waiting = &mut lock(&self.state).waiting;
        waiting.make_contiguous().sort_by_key(|(owner, _)| *owner != Some(alloc));
    }

    /// Starts a thread in each free lane. If work still waits, returns when a lane will be lost.
    fn fill(&self, state: &mut State) -> Option<Instant> {
        let now = Instant::now();
        state.taken.retain(|_, lost_at| now < *lost_at);
        while state.taken.len() < LANES {
            let (_, work) = state.waiting.pop_front()?;
            state.last_number += 1;
            let (lanes, number) = (self.clone(), state.last_number);
            state.taken.insert(number, now + self.lane_time);
            spawn_blocking(move || {
                work();
                while let Some(work) = lanes.next_for(number) {
                    work();
                }
            });
        }
        state.waiting.front().and(state.taken.values().min().copied())
    }

    /// `None` if nothing waits, or the thread has lost its lane.
    fn next_for(&self, thread: ThreadNumber) -> Option<Work> {
        let mut state = lock(&self.state);
        state.taken.remove(&thread)?;
        let (_, work) = state.waiting.pop_front()?;
        state.taken.insert(thread, Instant::now() + self.lane_time);
        Some(work)
    }

    /// It ends once nothing waits.
    async fn watch(self) {
        let look = || {
            let mut state = lock(&self.state);
            let next_loss = self.fill(&mut state);
            state.is_watched = next_loss.is_some();
            next_loss
        };
        while let Some(time) = look() {
            tokio::time::sleep_until(time.into()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use tokio::time::timeout;
    use uuid::Uuid;

    use super::*;

    /// Queues work that lasts until its sender is dropped.
    fn hang(lanes: &Lanes, count: usize) -> Vec<mpsc::Sender<()>> {
        let one = |_| {
            let (release, released) = mpsc::channel();
            lanes.queue(None, move || _ = released.recv());
            release
        };
        (0..count).map(one).collect()
    }

    #[tokio::test]
    async fn work_that_hangs_or_panics_holds_up_no_other() {
        let lanes = Lanes { lane_time: Duration::from_millis(5), ..Lanes::new() };
        for _ in 0..2 {
            let _hung = hang(&lanes, 3 * LANES);
            let panicked = timeout(testkit::PATIENCE, lanes.run(|| panic!("as planned"))).await;
            assert!(matches!(panicked, Ok(Err(Panicked))));
            assert_eq!(timeout(testkit::PATIENCE, lanes.run(|| 7)).await.unwrap().unwrap(), 7);
        }
    }

    #[tokio::test]
    async fn work_waits_for_a_lane_in_order_unless_it_is_hastened() {
        let lanes = Lanes { lane_time: Duration::from_secs(3600), ..Lanes::new() };
        let mut hung = hang(&lanes, LANES);
        let (tell, told) = mpsc::channel();
        let [a, b, c]: [AllocId; 3] = [1, 2, 3].map(|number| Uuid::from_u128(number).into());
        for (place, alloc) in [a, b, c, b].into_iter().enumerate() {
            let tell = tell.clone();
            lanes.queue(Some(alloc), move || tell.send(place).unwrap());
        }
        lanes.hasten(b);
        hung.pop();
        lanes.run(|| ()).await.unwrap();
        assert_eq!(Vec::from_iter(told.try_iter()), [1, 3, 0, 2]);
    }
}
