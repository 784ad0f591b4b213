//! What becomes of a group whose node loses touch with the servers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Group, NodeInfo};

/// The `disconnect` block. At most one of its two durations is set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Disconnect {
    /// How long an allocation on a down node may still come back, even if it has been replaced.
    pub lost_after: Option<Duration>,
    pub replace: bool,
    pub reconcile: Reconcile,
    pub stop_on_client_after: Option<Duration>,
}

impl Default for Disconnect {
    fn default() -> Self {
        let reconcile = Reconcile::BestScore;
        Self { lost_after: None, replace: true, reconcile, stop_on_client_after: None }
    }
}

/// Which to keep, of an allocation that has come back and its replacement.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reconcile {
    BestScore,
    KeepOriginal,
    KeepReplacement,
    LongestRunning,
}

impl Reconcile {
    pub const ALL: [Self; 4] =
        [Self::BestScore, Self::KeepOriginal, Self::KeepReplacement, Self::LongestRunning];

    pub const fn name(self) -> &'static str {
        match self {
            Self::BestScore => "best_score",
            Self::KeepOriginal => "keep_original",
            Self::KeepReplacement => "keep_replacement",
            Self::LongestRunning => "longest_running",
        }
    }
}

/// The terms on which an allocation may run with no word from a server. They are fixed for its
/// life, so that node and server never count on different ones.
///
/// ```text
///  request sent ──period──▶ kill signal ──grace──▶ killed ──▶ mounts shut ──▶ given up
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub period: Duration,
    /// The longest kill timeout of its tasks.
    pub grace: Duration,
}

impl Lease {
    /// The attribute that is `true` on a node which enforces leases.
    pub const ATTRIBUTE: &str = "tentpeg.leases";
    pub const SHORTEST: Duration = Duration::from_secs(2);
    /// A shorter one may run out while the servers elect a leader.
    pub const OUTLASTS_FAILOVER: Duration = Duration::from_secs(15);

    const MOUNT_DELAY: Duration = Duration::from_millis(500);
    /// For the kill and the shutdown of the mounts to take effect.
    const MARGIN: Duration = Duration::from_secs(2);
    /// A node's clock may be slower than a server's by one part in this many, as a time daemon
    /// that is catching up can slew a clock by a twelfth.
    const DRIFT: u32 = 8;

    /// From a request for renewal until no process is left, by the node's clock.
    pub const fn until_killed(self) -> Duration {
        self.period.saturating_add(self.grace)
    }

    /// From a request for renewal until its mounts are shut down, by the node's clock.
    pub const fn until_shut_down(self) -> Duration {
        self.until_killed().saturating_add(Self::MOUNT_DELAY)
    }

    /// From the node's last word until the work is certainly over, by the server's clock.
    pub fn until_given_up(self) -> Duration {
        let span = self.until_killed();
        span.saturating_add(span / Self::DRIFT).saturating_add(Self::MARGIN)
    }
}

impl Group {
    pub fn lease(&self) -> Option<Lease> {
        let period = self.disconnect.stop_on_client_after?;
        let grace = self.tasks.iter().map(|task| task.kill_timeout).max().unwrap_or_default();
        Some(Lease { period, grace })
    }
}

impl NodeInfo {
    pub fn enforces_leases(&self) -> bool {
        self.attributes.get(Lease::ATTRIBUTE).is_some_and(|value| value == "true")
    }
}
