//! What an agent and a keeper say to each other: one JSON value in each packet.
//!
//! Keepers outlive upgrades, so a message may gain fields that have defaults, and new messages may
//! be added, but nothing changes its meaning. A keeper answers a request that it does not know with
//! [`Event::Unsupported`]; an agent skips an event that it does not know.

use std::time::Duration;

use model::{Exit, Signal, Timestamp, Uptime};
use serde::{Deserialize, Serialize};

use crate::{Outcome, WindowSize};

/// Rises when a request is added, so that an agent can tell what a keeper understands.
pub const PROTOCOL_VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Signal {
        signal: Signal,
    },
    Stop,
    /// A stop on other terms than those of the launch, which a job's update may have changed.
    StopWith {
        signal: Signal,
        timeout: Duration,
    },
    Exec(ExecRequest),
}

/// With one descriptor, a terminal, or three: input, output and errors.
#[derive(Debug, Serialize, Deserialize)]
pub struct ExecRequest {
    pub program: String,
    pub args: Vec<String>,
    /// With this it has no descriptor. See [`State::has_own_terminals`].
    #[serde(default)]
    pub own_terminal: Option<WindowSize>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The first event of every connection. It comes again at each change, and in answer to a stop.
    State(State),
    /// The signal was sent.
    Signalled,
    /// With a descriptor: the master of the terminal that was made for this connection's exec.
    TerminalOpened,
    /// The command of this connection's exec has ended.
    ExecEnded(Exit),
    /// The signal could not be sent, or the exec could not be started.
    Refused { reason: String },
    /// This keeper is too old for the request.
    Unsupported,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    /// The keeper's [`PROTOCOL_VERSION`].
    pub protocol: u32,
    pub phase: Phase,
    /// Set once a stop has begun: when it turns into a kill.
    pub stop_deadline: Option<Uptime>,
    /// It is a running container, where an exec's terminal must be made inside.
    #[serde(default)]
    pub has_own_terminals: bool,
}

impl State {
    pub(crate) const fn new(phase: Phase) -> Self {
        Self { protocol: PROTOCOL_VERSION, phase, stop_deadline: None, has_own_terminals: false }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The process exists, but has not reached its program.
    Starting,
    /// This lasts until what the main process left behind has been killed too.
    Running { pid: u32, started_at: Timestamp },
    /// The last event: the logs are complete, the outcome is saved, and the token says `Gone`.
    Ended(Outcome),
}

/// The only answer to a launch that got no token, and so started nothing.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Declined {
    Taken,
    NoDirectory,
    Failed { reason: String },
}

#[cfg(test)]
mod tests {
    use testkit::{assert_understood, sample};

    use super::*;

    #[test]
    fn the_first_version_is_read_and_written_as_it_was() {
        let text = |name| String::from_utf8(sample(name)).unwrap();
        text("keeper-requests-v1.txt").lines().for_each(assert_understood::<Request>);
        text("keeper-events-v1.txt").lines().for_each(assert_understood::<Event>);
    }
}
