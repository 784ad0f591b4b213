//! Named moments of a keeper's life, at which a test can have it killed.
//!
//! With the `crash-points` feature, and `TENTPEG_CRASH_AT=keeper:NAME` in the agent's environment,
//! the first keeper to reach that point creates `RUN_DIR/crashed-keeper-NAME` and kills itself.
//! Without the feature, nothing here has any effect, and the names are not in the binary.

macro_rules! points {
    (
        $($(#[$doc:meta])* $variant:ident = $name:literal,)*
        ; $($extra:ident = $extra_name:literal,)*
    ) => {
        /// Each lies after the step that it names, and before the next.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Point {
            $($(#[$doc])* $variant,)*
            $($extra,)*
        }

        #[cfg(feature = "crash-points")]
        impl Point {
            /// In the order of a life that is stopped, ignores its kill signal, and is killed.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Those that a container also passes, between `Spawned` and `RunningRecorded`.
            pub const OF_CONTAINERS: &[Self] = &[$(Self::$extra,)*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    $(Self::$extra => $extra_name,)*
                }
            }
        }
    };
}

points! {
    Forked = "forked",
    Listening = "listening",
    Claimed = "claimed",
    LogsOpened = "logs-opened",
    StartRecorded = "start-recorded",
    Spawned = "spawned",
    RunningRecorded = "running-recorded",
    RunningTold = "running-told",
    StopReceived = "stop-received",
    StopRecorded = "stop-recorded",
    StopSignalled = "stop-signalled",
    KillBegun = "kill-begun",
    /// Reached only on a host without `cgroup.kill`.
    Frozen = "frozen",
    /// Reached only by a task that has a cgroup.
    Killed = "killed",
    /// Reached only by a task that has a cgroup.
    Thawed = "thawed",
    Reaped = "reaped",
    OutcomeRecorded = "outcome-recorded",
    Emptied = "emptied",
    LogsDrained = "logs-drained",
    ExitDrafted = "exit-drafted",
    ExitSaved = "exit-saved",
    Released = "released",
    EndTold = "end-told",
    ;
    ContainerCreated = "container-created",
    ContainerReleased = "container-released",
}

#[cfg(not(feature = "crash-points"))]
pub(crate) use disabled::{arm, environment, reach};
#[cfg(feature = "crash-points")]
pub use enabled::{VARIABLE, marker};
#[cfg(feature = "crash-points")]
pub(crate) use enabled::{arm, environment, reach};

#[cfg(feature = "crash-points")]
mod enabled {
    use std::path::PathBuf;
    use std::sync::OnceLock;

    use rustix::process::{Signal, getpid, kill_process};

    use super::Point;
    use crate::RunDir;

    pub const VARIABLE: &str = "TENTPEG_CRASH_AT";

    static ARMED: OnceLock<(Point, PathBuf)> = OnceLock::new();

    /// The file that a keeper leaves as it dies at `point`.
    pub fn marker(run_dir: &RunDir, point: Point) -> PathBuf {
        run_dir.path().join(format!("crashed-keeper-{}", point.name()))
    }

    /// What the spawner inherits from the agent.
    pub fn environment() -> Option<(&'static str, String)> {
        Some((VARIABLE, std::env::var(VARIABLE).ok()?))
    }

    pub fn arm(run_dir: &RunDir) {
        let wanted = std::env::var(VARIABLE).unwrap_or_default();
        let named = |point: &&Point| wanted.strip_prefix("keeper:") == Some(point.name());
        if let Some(&point) = Point::ALL.iter().chain(Point::OF_CONTAINERS).find(named) {
            ARMED.get_or_init(|| (point, marker(run_dir, point)));
        }
    }

    pub fn reach(point: Point) {
        let armed = ARMED.get().filter(|(armed, _)| *armed == point);
        if armed.is_some_and(|(_, marker)| std::fs::File::create_new(marker).is_ok()) {
            let _ = kill_process(getpid(), Signal::KILL);
        }
    }
}

#[cfg(not(feature = "crash-points"))]
mod disabled {
    pub fn environment() -> Option<(&'static str, String)> {
        None
    }

    pub fn arm(_: &crate::RunDir) {}

    pub fn reach(_: super::Point) {}
}
