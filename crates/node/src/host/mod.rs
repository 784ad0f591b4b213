//! The real host: performs each of the planner's steps, once, and says what came of it.
//!
//! Everything here may block for ever on a dead mount or a frozen process, so it runs on the
//! executor's threads and holds no lock while it waits.

mod audit;
mod container;
mod descriptions;
mod dir_watch;
mod image;
mod keepers;
mod launch;
mod mounts;
mod named_volumes;
mod network;
mod observe;
mod prepare;
mod raw_exec;
mod roll_call;
mod services;
mod tokens;
mod usage;
mod users;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use keeper::{ExitsDir, RunDir, Spawner};
use linux::cgroup::{Cgroup, Cgroups, Removal};
use model::{AllocId, AttemptId, NodeInfo, Signal};
use reconcile::{Action, Event, FixtureAction, Found, Step, StepResult};
use tokio::sync::mpsc::UnboundedSender;

use self::descriptions::{Description, Descriptions};
use self::dir_watch::DirWatch;
use self::keepers::Keepers;
use self::prepare::Preparations;
use self::roll_call::RollCall;
use crate::environment::Variables;
use crate::fingerprint::CgroupFacts;
use crate::images::{self, Images};
use crate::lanes::Lanes;
use crate::layout::Layout;
use crate::networks::{self, Networks};
use crate::secrets::Secrets;
use crate::storage::{self, Storage};
use crate::templates::Templates;
use crate::{Config, lock};

#[derive(Debug, thiserror::Error)]
pub(crate) enum HostError {
    #[error(transparent)]
    System(#[from] linux::Error),
    #[error(transparent)]
    RemoveTree(#[from] linux::RemoveTreeError),
    #[error(transparent)]
    Prepare(#[from] launch::PrepareError),
    #[error(transparent)]
    Container(#[from] container::Error),
    #[error(transparent)]
    NamedVolume(#[from] named_volumes::Error),
    #[error(transparent)]
    Launch(#[from] keeper::LaunchError),
    #[error(transparent)]
    Storage(#[from] storage::Error),
    #[error(transparent)]
    Image(#[from] images::Error),
    #[error(transparent)]
    Network(#[from] networks::Error),
    #[error("cannot reach the keeper of {attempt}: {cause}")]
    Keeper { attempt: AttemptId, cause: std::io::Error },
    #[error("its lease has run out")]
    NoLease,
    #[error("{what} is still in use")]
    Busy { what: String },
}

impl HostError {
    /// Whether the job is at fault, and not the state that the node happens to be in.
    fn is_of_job(&self) -> bool {
        match self {
            Self::Prepare(error) => error.is_of_job(),
            Self::Container(error) => error.is_of_job(),
            Self::NamedVolume(error) => error.is_of_job(),
            _ => false,
        }
    }
}

pub(crate) struct Host {
    config: Mutex<Arc<Config>>,
    descriptions: Descriptions,
    /// As at the start. A reload changes neither its id nor its capacity.
    pub info: Arc<NodeInfo>,
    pub layout: Layout,
    pub storage: Storage,
    pub images: Images,
    pub networks: Networks,
    pub secrets: Secrets,
    pub templates: Templates,
    pub preparations: Preparations,
    pub inquirer: rpc::Inquirer,
    pub task_api: crate::task_api::TaskApi,
    pub tokens: tokens::Tokens,
    /// Those of `storage` too.
    pub lanes: Lanes,
    pub program_lanes: Lanes,
    /// `None` without root.
    cgroups: Option<Cgroups>,
    parent_cgroup: Option<String>,
    inherited: Variables,
    run_dir: RunDir,
    exits: ExitsDir,
    spawner: Mutex<Option<Arc<Spawner>>>,
    keepers: Arc<Keepers>,
    roll_call: RollCall,
    directories: Option<Arc<DirWatch>>,
    samples: usage::Samples,
    /// Whether this agent has been in doubt about any launch.
    has_settled: AtomicBool,
}

impl Host {
    /// `hints` gets an [`Event::Changed`] whenever something is worth another look.
    pub fn new(
        config: Config,
        info: Arc<NodeInfo>,
        layout: Layout,
        cgroups: Option<Cgroups>,
        mut storage: Storage,
        inquirer: rpc::Inquirer,
        hints: UnboundedSender<Event>,
    ) -> Self {
        storage.guards_cgroup = cgroups.as_ref().map(Cgroups::keepers);
        let directories = DirWatch::start(hints.clone()).inspect_err(|error| {
            tracing::warn!(%error, "a removed task directory will be noticed only at a restart");
        });
        let description = Description::new(info.clone(), &config);
        Self {
            parent_cgroup: cgroups.as_ref().map(|_| format!("tentpeg.{}", layout.instance)),
            inherited: launch::inherited_variables(),
            run_dir: RunDir::new(&layout.run_dir),
            exits: ExitsDir::new(layout.exits()),
            spawner: Mutex::default(),
            images: Images::new(&config, &layout, hints.clone()),
            networks: Networks::new(&config, &layout),
            preparations: Preparations::new(hints.clone()),
            secrets: Secrets::open(&layout),
            templates: Templates::new(hints.clone()),
            lanes: storage.lanes.clone(),
            program_lanes: Lanes::for_programs(),
            keepers: Keepers::new(hints),
            roll_call: RollCall::default(),
            directories: directories.ok(),
            samples: usage::Samples::default(),
            has_settled: AtomicBool::new(false),
            descriptions: Descriptions::open(&layout, description),
            config: Mutex::new(Arc::new(config)),
            info,
            layout,
            storage,
            inquirer,
            task_api: crate::task_api::TaskApi::new(),
            tokens: tokens::Tokens::default(),
            cgroups,
        }
    }

    /// As of the last reload.
    pub fn config(&self) -> Arc<Config> {
        lock(&self.config).clone()
    }

    /// As of the last reload.
    pub fn current_info(&self) -> Arc<NodeInfo> {
        self.descriptions.current().info.clone()
    }

    pub fn reconfigure(&self, config: Config, info: Arc<NodeInfo>) {
        self.images.reconfigure(&config.images);
        self.descriptions.replace(Arc::new(Description::new(info, &config)));
        *lock(&self.config) = Arc::new(config);
    }

    pub fn cgroup_facts(&self) -> Option<CgroupFacts<'static>> {
        self.cgroups.as_ref().map(CgroupFacts::of)
    }

    /// `asked_at` is when the planner handed the step out.
    pub fn perform(&self, step: &Step, asked_at: Instant) -> StepResult {
        let result = match step {
            Step::Inventory => self.inventory().map(StepResult::Found),
            Step::ReserveCores(cores) => {
                let reserve = |cgroups: &Cgroups| cgroups.set_reserved_cores(cores);
                done(self.cgroups.as_ref().map_or(Ok(()), reserve))
            }
            Step::RemoveDirectory(alloc) => done(self.remove_directory(*alloc)),
            Step::Attempt(attempt, action) => self.act(attempt, action, asked_at),
            Step::Fixture(id, action) if id.fixture.is_network() => self.network_step(id, action),
            Step::Fixture(id, FixtureAction::Acquire(work)) if id.fixture.is_preparation() => {
                Ok(self.prepare(id, work, asked_at))
            }
            Step::Fixture(id, action) => self.image_step(id, action, asked_at),
            Step::Probe(_) | Step::Volume(..) | Step::Errand(..) => {
                Ok(StepResult::Failed("a plugin's step is awaited, and takes no thread".into()))
            }
        };
        result.unwrap_or_else(|error| match error.is_of_job() {
            true => StepResult::Unfit(error.to_string()),
            false => StepResult::Failed(error.to_string()),
        })
    }

    fn act(
        &self,
        attempt: &AttemptId,
        action: &Action,
        asked_at: Instant,
    ) -> Result<StepResult, HostError> {
        let on_cgroup = |effect: fn(&Cgroup) -> linux::Result<()>| {
            done(self.cgroup(attempt).as_ref().map_or(Ok(()), effect))
        };
        match action {
            Action::Observe => self.observe(attempt, asked_at).map(StepResult::Seen),
            Action::MakeDirectory(work) => done(self.make_directory(attempt, work)),
            Action::MakeCgroup(work) => done(self.make_cgroup(attempt, work)),
            Action::Launch(work) => done(self.launch(attempt, work)),
            Action::Settle => {
                self.has_settled.store(true, Ordering::Relaxed);
                self.run_dir.create_alloc(attempt.alloc)?;
                done(self.run_dir.settle(attempt))
            }
            Action::AskToStop(terms) => done(self.ask_to_stop(attempt, *terms)),
            Action::KillCgroup => on_cgroup(|cgroup| cgroup.kill().map(drop)),
            Action::Freeze => on_cgroup(Cgroup::freeze),
            Action::KillEach => on_cgroup(|cgroup| cgroup.signal_all(Signal::Kill)),
            Action::Thaw => {
                let thawed = on_cgroup(Cgroup::thaw);
                if let Err(error) = self.storage.thaw(attempt.alloc) {
                    tracing::debug!(alloc = %attempt.alloc, task = %attempt.task, attempt = attempt.number, %error, "cannot thaw a volume");
                }
                thawed
            }
            Action::RemoveCgroup => done(self.remove_cgroup(attempt)),
            Action::Forget => done(self.forget(attempt)),
        }
    }

    fn cgroup(&self, attempt: &AttemptId) -> Option<Cgroup> {
        self.cgroups.as_ref().map(|cgroups| cgroups.attempt(attempt))
    }

    fn remove_cgroup(&self, attempt: &AttemptId) -> Result<(), HostError> {
        let Some(cgroups) = &self.cgroups else { return Ok(()) };
        removed(cgroups.attempt(attempt).remove()?, "the cgroup")?;
        Ok(cgroups.release(attempt)?)
    }

    /// Reads names only, and never inside an allocation's directory, where a mount could hang it.
    fn inventory(&self) -> Result<Found, HostError> {
        let mut directories = self.alloc_directories()?;
        directories.extend(self.run_dir.allocs()?);
        directories.extend(self.storage.plugin_allocs()?);
        directories.extend(self.storage.leases.allocs()?);
        directories.extend(self.secrets.allocs()?);
        // In the order in which an attempt leaves its traces, so that none slips between them.
        let mut attempts = self.cgroups.as_ref().map_or(Ok(BTreeSet::new()), Cgroups::attempts)?;
        attempts.extend(self.run_dir.attempts()?);
        attempts.extend(self.exits.attempts()?);
        let mut fixtures = self.networks.marked()?;
        fixtures.extend(self.images.pins()?);
        Ok(Found { directories, attempts, volumes: self.storage.volumes()?, fixtures })
    }

    fn alloc_directories(&self) -> linux::Result<BTreeSet<AllocId>> {
        let names = linux::files::names_in(&self.layout.allocs())?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    fn forget(&self, attempt: &AttemptId) -> linux::Result<()> {
        let alloc_dir = self.layout.alloc(attempt.alloc);
        if let Err(error) = container::remove_writable_layers(&alloc_dir, attempt) {
            tracing::warn!(alloc = %attempt.alloc, task = %attempt.task, attempt = attempt.number, %error, "a writable layer stays until its allocation goes");
        }
        // For a cgroup that a stranger removed.
        self.cgroups.iter().try_for_each(|cgroups| cgroups.release(attempt))?;
        self.exits.remove(attempt)?;
        self.run_dir.forget(attempt)?;
        self.keepers.forget(attempt);
        self.samples.forget(attempt);
        Ok(())
    }

    fn remove_directory(&self, alloc: AllocId) -> Result<(), HostError> {
        // A launch that came late, after its settled token was wiped, leaves a record of its failure.
        // To list all records for each allocation would make a fleet's stop quadratic.
        let may_have_come_late = self.has_settled.load(Ordering::Relaxed)
            || !self.run_dir.attempts_of(alloc)?.is_empty();
        removed(self.run_dir.remove_alloc(alloc)?, "its run directory")?;
        if may_have_come_late {
            let records = self.exits.attempts()?;
            let mut own = records.iter().filter(|attempt| attempt.alloc == alloc);
            own.try_for_each(|attempt| self.exits.remove(attempt))?;
        }
        // A step that was under way when its task ended may have made these anew.
        self.task_api.close_all_of(alloc);
        self.tokens.forget_all_of(alloc);
        self.preparations.forget(alloc);
        self.storage.remove_plugin_directories(alloc)?;
        self.storage.leases.remove_alloc(alloc)?;
        self.secrets.remove_alloc(alloc)?;
        let directory = self.layout.alloc(alloc);
        Ok(linux::apart(move || linux::remove_tree(&directory))?)
    }

    /// Removes what the agent itself has on the host, outside `data_dir`. No task may be left.
    pub fn vacate(&self) -> Result<(), HostError> {
        drop(lock(&self.spawner).take());
        for alloc in self.run_dir.allocs()? {
            removed(self.run_dir.remove_alloc(alloc)?, "a run directory")?;
        }
        let leases = &self.storage.leases;
        leases.allocs()?.into_iter().try_for_each(|alloc| leases.remove_alloc(alloc))?;
        self.secrets.vacate()?;
        self.networks.vacate()?;
        self.storage.vacate()?;
        if let Some(cgroups) = &self.cgroups {
            removed(cgroups.remove()?, "the agent's cgroup")?;
        }
        linux::remove_tree(&self.layout.run_dir)?;
        if let Some(shared) = self.layout.run_dir.parent().filter(|it| it.ends_with("tentpeg")) {
            // It stays for as long as another agent uses it.
            let _ = std::fs::remove_dir(shared);
        }
        Ok(())
    }
}

fn done<T, E: Into<HostError>>(result: Result<T, E>) -> Result<StepResult, HostError> {
    result.map(|_| StepResult::Done).map_err(Into::into)
}

fn removed(removal: Removal, what: &str) -> Result<(), HostError> {
    match removal {
        Removal::Removed => Ok(()),
        Removal::Busy => Err(HostError::Busy { what: what.to_owned() }),
    }
}
