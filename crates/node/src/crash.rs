//! The moments at which a test can have the agent die: before and after each step and each ledger
//! write. Only the `crash-points` feature compiles this file.
//!
//! `TENTPEG_CRASH_AT=agent:POINT:N:HOW` acts the Nth time that the agent reaches a point, such as
//! `before-launch` or `after-ledger-write`. With any value that begins `agent:`, it also logs each
//! point that it reaches.
//!
//! | How | The agent |
//! |---|---|
//! | `kill` | sends itself SIGKILL |
//! | `term` | sends itself SIGTERM, and never goes past the point |
//! | `panic` | panics on the thread that reached the point |
//! | `hold=FILE` | goes past the point only once the file exists |

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

pub use keeper::crash::VARIABLE;
use reconcile::StepKind;
use rustix::process::{Signal, getpid, kill_process};

/// In the log, a point's name follows each of these.
pub const REACHED: &str = "reached the crash point ";
pub const STRUCK: &str = "stopping at the crash point ";

const HOLD_PAUSE: Duration = Duration::from_millis(2);

static ORDER: LazyLock<Option<String>> =
    LazyLock::new(|| Some(std::env::var(VARIABLE).ok()?.strip_prefix("agent:")?.to_owned()));
/// How often the point in the order has been reached.
static OCCURRENCES: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Step(StepKind),
    LedgerWrite,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Point {
    Before(Effect),
    After(Effect),
}

impl Effect {
    pub fn all() -> impl Iterator<Item = Self> {
        StepKind::ALL.iter().copied().map(Self::Step).chain([Self::LedgerWrite])
    }

    pub fn points(self) -> [Point; 2] {
        [Point::Before(self), Point::After(self)]
    }

    /// Reaches the point before it now, and the point after it when the result is dropped.
    pub(crate) fn begin(self) -> UnderWay {
        reach(Point::Before(self));
        UnderWay(self)
    }

    /// Reaches both points on threads that may block.
    pub(crate) async fn around<T>(self, work: impl Future<Output = T>) -> T {
        let reach_aside = async |point| {
            if let Err(error) = tokio::task::spawn_blocking(move || reach(point)).await
                && let Ok(panic) = error.try_into_panic()
            {
                std::panic::resume_unwind(panic);
            }
        };
        reach_aside(Point::Before(self)).await;
        let result = work.await;
        reach_aside(Point::After(self)).await;
        result
    }
}

pub(crate) struct UnderWay(Effect);

impl Drop for UnderWay {
    fn drop(&mut self) {
        reach(Point::After(self.0));
    }
}

impl Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (side, effect) = match self {
            Self::Before(effect) => ("before", effect),
            Self::After(effect) => ("after", effect),
        };
        match effect {
            Effect::Step(step) => write!(f, "{side}-{}", step.name()),
            Effect::LedgerWrite => write!(f, "{side}-ledger-write"),
        }
    }
}

fn reach(point: Point) {
    let Some(order) = ORDER.as_deref() else { return };
    tracing::info!("{REACHED}{point}");
    let terms = order.strip_prefix(&format!("{point}:")).and_then(|rest| rest.split_once(':'));
    let Some((occurrence, how)) = terms else { return };
    if occurrence.parse() != Ok(OCCURRENCES.fetch_add(1, Ordering::Relaxed) + 1) {
        return;
    }
    tracing::warn!("{STRUCK}{point}");
    assert!(how != "panic", "told to panic at {point}");
    if let Some(file) = how.strip_prefix("hold=") {
        while !Path::new(file).exists() {
            std::thread::sleep(HOLD_PAUSE);
        }
        return;
    }
    let _ = kill_process(getpid(), if how == "term" { Signal::TERM } else { Signal::KILL });
    loop {
        std::thread::park();
    }
}
