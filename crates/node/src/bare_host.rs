//! The executor with no planner over it, so that tests can hold the simulator's model to it.

use std::sync::Arc;

use reconcile::{Event, Step, StepResult};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use uuid::Uuid;

use crate::executor::begin;
use crate::fingerprint::fingerprint;
use crate::host::Host;
use crate::layout::Layout;
use crate::lifetime::open_cgroups;
use crate::storage::{Disks, Storage};
use crate::{Config, StartError};

pub struct BareHost {
    host: Arc<Host>,
    _hints: UnboundedReceiver<Event>,
}

impl BareHost {
    /// Call it, and [`Self::perform`], within a runtime.
    pub fn open(config: Config) -> Result<Self, StartError> {
        let layout = Layout::open(&config.data_dir)?;
        let (cgroups, _) = open_cgroups(&layout)?;
        let info = Arc::new(fingerprint(&config, Uuid::new_v4().into(), None)?);
        let (hints, _hints) = unbounded_channel();
        let storage = Storage::new(&config, &layout, Disks::new(), info.id, linux::boot_id()?);
        let inquirer = rpc::Inquirer::default();
        let host = Arc::new(Host::new(config, info, layout, cgroups, storage, inquirer, hints));
        Ok(Self { host, _hints })
    }

    pub fn perform(&self, step: &Step) -> StepResult {
        let (sender, result) = std::sync::mpsc::channel();
        begin(self.host.clone(), step.clone(), move |result| drop(sender.send(result)));
        result.recv().unwrap_or_else(|_| StepResult::Failed("the runtime has ended".into()))
    }
}
