//! The log of an agent or of the built-in plugin, on standard error.
//!
//! An event becomes a [`Line`], passes the check for [`Repeats`], and goes to the [`Outlet`].

mod line;
mod outlet;
mod repeats;

use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, Registry, reload};

use self::line::Line;
use self::outlet::Outlet;
use self::repeats::{Repeats, Verdict};

/// At lower levels these log whole frames, and so whatever secrets the frames carry.
const WIRE_LIBRARIES: [&str; 7] =
    ["axum", "h2", "hyper", "hyper_util", "tonic", "tower", "tungstenite"];

static STARTED: OnceLock<(Log, reload::Handle<Targets, Registry>)> = OnceLock::new();

/// It does nothing if the process has a log already.
pub fn start(level: LevelFilter, is_json: bool) {
    let (targets, handle) = reload::Layer::new(targets(level));
    let log = Log(Arc::new(Shared {
        outlet: Mutex::new(Outlet::new(std::io::stderr(), is_json)),
        repeats: Mutex::default(),
        has_held: Condvar::new(),
    }));
    if tracing_subscriber::registry().with(targets).with(log.clone()).try_init().is_ok() {
        let _ = STARTED.set((log.clone(), handle));
        let reporter = std::thread::Builder::new().name("log-repeats".to_owned());
        if let Err(error) = reporter.spawn(move || log.report_repeats()) {
            tracing::warn!(%error, "repeats will be counted only when their errors recur");
        }
    }
}

pub fn set_level(level: LevelFilter) {
    if let Some((_, handle)) = STARTED.get() {
        // It fails only once the subscriber is gone, and this one never goes.
        let _ = handle.reload(targets(level));
    }
}

/// Says what has been held back so far. Call it before the process ends.
pub fn flush() {
    if let Some((log, _)) = STARTED.get() {
        let held = lock(&log.0.repeats).take_all();
        held.iter().for_each(|line| log.write(line));
    }
}

fn targets(level: LevelFilter) -> Targets {
    let quieter = level.min(LevelFilter::WARN);
    Targets::new().with_default(level).with_targets(WIRE_LIBRARIES.map(|it| (it, quieter)))
}

#[derive(Clone)]
struct Log(Arc<Shared>);

struct Shared {
    outlet: Mutex<Outlet<std::io::Stderr>>,
    repeats: Mutex<Repeats>,
    has_held: Condvar,
}

impl Log {
    fn write(&self, line: &Line) {
        lock(&self.0.outlet).write(line);
    }

    /// With nothing held back, it sleeps without a timer.
    fn report_repeats(&self) {
        let Shared { repeats, has_held, .. } = &*self.0;
        loop {
            let due = lock(repeats).take_due(Instant::now());
            due.iter().for_each(|line| self.write(line));
            let repeats = lock(repeats);
            match repeats.next_due().map(|at| at.saturating_duration_since(Instant::now())) {
                Some(pause) => drop(has_held.wait_timeout(repeats, pause)),
                None => drop(has_held.wait(repeats)),
            }
        }
    }
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let line = Line::of(event);
        if !line.is_trouble() {
            return self.write(&line);
        }
        let verdict = lock(&self.0.repeats).judge(line, Instant::now());
        match verdict {
            Verdict::Show(line) => self.write(&line),
            Verdict::HeldFirst => self.0.has_held.notify_one(),
            Verdict::Held => {}
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
