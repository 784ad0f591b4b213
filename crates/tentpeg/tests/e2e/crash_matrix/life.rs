//! A volume's whole life, from its creation to its deletion, under a service that writes to it.

use rustix::process::Signal;
use serde_json::Value;
use testkit::is_alive;

use super::backend::{FIRST_BYTES, GROWN_BYTES};
use super::stage::Stage;
use super::witness::{Run, Witness, exit_codes};
use crate::harness::{Program, host, volume};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    Create,
    Mount,
    Grow,
    Release,
    Delete,
}

/// Is called once each act has been asked for, and before its end is awaited.
pub type Meddler<'a> = &'a mut dyn FnMut(Act, &mut Stage);

pub struct Life<'a> {
    stage: &'a mut Stage,
    witness: &'a Witness,
    meddler: Meddler<'a>,
}

/// The doomed agent sees all of it.
pub fn a_volume_lives_and_dies(stage: &mut Stage, witness: &Witness, order: &str) {
    stage.replace_agent(order);
    Life::new(stage, witness, &mut |_, _| ()).live();
}

/// The doomed agent finds the volume mounted, and may not disturb it.
pub fn a_mounted_volume_is_adopted(stage: &mut Stage, witness: &Witness, order: &str) {
    let mut nobody = |_, _: &mut Stage| ();
    let mut life = Life::new(stage, witness, &mut nobody);
    life.submit(Act::Create, FIRST_BYTES);
    let (run, mounts) = (life.mount(), volume::mounts());
    life.stage.replace_agent(order);
    let alloc = life.stage.alloc(witness).unwrap()["ID"].take();
    life.stage.wait("the agent has found the volume mounted", |stage| {
        let why = stage.node.cli(&["why", alloc.as_str().unwrap()]).stdout;
        if why.contains("is mounted at") { Ok(()) } else { Err(why) }
    });
    assert_eq!((witness.run(), volume::mounts()), (Some(run), mounts));
    life.release(&[3]);
    life.delete();
}

impl<'a> Life<'a> {
    pub fn new(stage: &'a mut Stage, witness: &'a Witness, meddler: Meddler<'a>) -> Self {
        Self { stage, witness, meddler }
    }

    pub fn live(&mut self) {
        self.submit(Act::Create, FIRST_BYTES);
        host::signal(self.mount().main, Signal::USR1);
        self.stage.wait_until_up(self.witness, 1);
        if self.stage.backend.can_grow() {
            self.submit(Act::Grow, GROWN_BYTES);
            let id = &self.witness.id;
            self.stage.wait("the node has grown the volume", |stage| {
                if stage.backend.has_grown(id) { Ok(()) } else { Err("not yet".to_owned()) }
            });
        }
        self.release(&[7, 3]);
        self.delete();
    }

    fn submit(&mut self, act: Act, bytes: u64) {
        self.stage.wait("the plugin is healthy", |stage| {
            let plugin =
                stage.server.try_get(&format!("plugin/csi/{}", stage.backend.plugin_id()))?;
            if plugin["ControllersHealthy"] == 1 { Ok(()) } else { Err(format!("{plugin:#}")) }
        });
        let file = self.stage.backend.volume(&self.witness.id, bytes).file();
        self.command(act, &["volume", "create", &file]);
    }

    fn mount(&mut self) -> Run {
        let volume = self.stage.backend.volume(&self.witness.id, FIRST_BYTES);
        self.stage.server.submit(&self.witness.writer(1, &volume));
        (self.meddler)(Act::Mount, self.stage);
        self.stage.wait_until_up(self.witness, 0).0
    }

    /// Stops the service, whose runs must have ended with `codes`, and each left its row.
    fn release(&mut self, codes: &[i64]) {
        let id = &self.witness.id;
        self.stage.server.stop_job(id);
        (self.meddler)(Act::Release, self.stage);
        let task = self.stage.wait_until_complete(self.witness);
        assert_eq!((self.witness.runs(), &*exit_codes(&task)), (codes.len(), codes), "{task:#}");
        self.stage.wait("the volume has no claim and no attachment", |stage| {
            let volume = stage.server.try_get(&format!("volume/csi/{id}"))?;
            let is_empty = |key: &str| volume[key].as_array().is_none_or(Vec::<Value>::is_empty);
            let is_free = ["Claims", "Attachments", "Operations"].into_iter().all(is_empty);
            if is_free { Ok(()) } else { Err(format!("{volume:#}")) }
        });
        // The server has freed it, so the node's part must be over already.
        assert_eq!((volume::mounts(), volume::loop_files()), (vec![], vec![]));
        let rows = self.stage.backend.read_released(&self.stage.node, id, "rows");
        assert_eq!(rows, "row\n".repeat(codes.len()));
    }

    fn delete(&mut self) {
        self.command(Act::Delete, &["volume", "delete", &self.witness.id]);
    }

    /// The server outlives every crash, so a command must succeed at its first try.
    fn command(&mut self, act: Act, args: &[&str]) {
        let mut command = self.stage.server.client(&Program::tentpeg()).start(args);
        (self.meddler)(act, self.stage);
        self.stage.wait("the command ends", |_| match is_alive(command.pid()) {
            true => Err(command.output()),
            false => Ok(()),
        });
        command.wait().succeeds();
    }
}
