//! Plays a change of leader in which the old one runs on.

use std::mem::take;
use std::time::Duration;

use model::protocol::FromNode;

use super::{Due, LONGEST_FAULT_MS, Verdict, World};
use crate::checker::Guarantee;
use crate::clock::between;

impl World {
    /// The old leader was paused just after a commit, so what that let it say may come very late.
    pub(super) fn depose_leader(&mut self) -> Verdict {
        let Some(old) = self.server.core.take() else { return Ok(()) };
        self.server.deposed = Some(old);
        let pause = between(&mut self.rng, 0, LONGEST_FAULT_MS / 2);
        if let Some((output, _)) = take(&mut self.server.uncommitted).pop_front() {
            output.batches.into_iter().for_each(|batch| self.server.commit(batch));
            for (id, message) in output.messages {
                self.checker.check_message(&message)?;
                if let Some(node) = self.machines.iter().position(|it| it.info.id == id) {
                    let message = Box::new(message);
                    self.after(pause, Due::ToNode { node, message, sent_at: self.time });
                }
            }
        }
        self.server.crash(0).map_err(|error| Guarantee::Durable.broken(error.to_string()))?;
        for node in 0..self.machines.len() {
            let longest = if self.rng.bool() { LONGEST_FAULT_MS } else { 500 };
            let span = between(&mut self.rng, 0, longest);
            self.machines[node].misled_until = self.time + span;
            self.after(span + Duration::from_nanos(1), Due::Undeceive { node });
        }
        self.start_server();
        self.judge_store()
    }

    /// Its commits and its checks of leadership fail, so nothing that it decides comes out.
    pub(super) fn deliver_to_deposed(&mut self, message: FromNode) {
        if let Some(core) = &mut self.server.deposed {
            core.receive(message, self.server.clock.read(self.time));
            drop(core.take_output());
        }
    }
}
