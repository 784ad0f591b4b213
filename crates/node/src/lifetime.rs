//! Starting a node, and the three ways to end one: leaving its tasks running, stopping them until
//! the host is back, or releasing them all.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use linux::cgroup::{Cgroups, Unavailable};
use reconcile::{Reconciler, Settings};
use rpc::Link;
use rustix::io::Errno;
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::{JoinSet, spawn_blocking};
use uuid::Uuid;

use crate::calls::volumes;
use crate::executor::Executor;
use crate::fingerprint::{self, CgroupFacts, fingerprint};
use crate::host::{Host, HostError};
use crate::layout::Layout;
use crate::planner::{Loop, Planner, now};
use crate::records::identity::{Copies, Identity};
use crate::records::ledger::{LedgerError, LedgerFile};
use crate::records::{retention, unattended, writer};
use crate::storage::{Storage, usable_disks};
use crate::{Config, Handle, networks};

/// How long a release may go without progress, beyond the longest kill timeout, before what is left
/// counts as stuck.
const RELEASE_PATIENCE: Duration = Duration::from_secs(10);
/// How long a host that is going down waits for the server to hear of it.
const REPORT_PATIENCE: Duration = Duration::from_secs(2);
/// Counting what is left walks every allocation, which is too much to do after each plan.
const PROGRESS_CHECK: Duration = Duration::from_millis(500);
/// A keeper that has said its farewell takes a moment more to leave its cgroup.
const VACATE_PAUSE: Duration = Duration::from_millis(10);
const VACATE_TRIES: usize = 200;

const VOLUMES_WITHOUT_ROOT: &str = "volumes are plain directories, linked into tasks: their sizes \
    and `read_only` are not enforced, and there are no block devices";

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    System(#[from] linux::Error),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error(transparent)]
    Fingerprint(#[from] fingerprint::Error),
    #[error(
        "another agent is using data_dir {}, even if that was removed under it: it holds the lock \
         on {}; stop it first",
        data_dir.display(),
        cgroup.display()
    )]
    InUse { data_dir: PathBuf, cgroup: PathBuf },
    #[error(transparent)]
    Dns(#[from] dns::BindError),
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
}

/// What could not be released, each with its reason.
#[derive(Debug, thiserror::Error)]
pub struct Leftovers(Vec<String>);

impl Display for Leftovers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("could not release everything:")?;
        self.0.iter().try_for_each(|leftover| write!(f, "\n  {leftover}"))
    }
}

/// A running node. Dropping it, or killing its process, disturbs no task.
pub struct Node {
    handle: Handle,
    /// Holds the one loop, and is empty once that has been seen to end.
    planning: JoinSet<()>,
    _dns: Vec<dns::Listener>,
}

impl Node {
    /// Call it within a runtime. It looks at no task, so nothing that a task does can hold it up.
    pub fn start(mut config: Config, link: Link) -> Result<Self, StartError> {
        let layout = Layout::open(&config.data_dir)?;
        let (cgroups, mut limitations) = open_cgroups(&layout)?;
        if !linux::is_root() {
            limitations.push(VOLUMES_WITHOUT_ROOT.to_owned());
        }
        // The lock on `data_dir` is lost with that directory. This one is not.
        match cgroups.iter().try_for_each(Cgroups::claim) {
            Err(error) if error.is(Errno::WOULDBLOCK) => {
                return Err(StartError::InUse { data_dir: config.data_dir, cgroup: error.path });
            }
            result => result?,
        }
        let mut disks = usable_disks(&config, &layout);
        let copies = Copies::new(&layout, cgroups.clone(), &disks);
        let identity = identify(&copies, &layout)?;
        let inquirer = link.client.inquirer(identity.node, identity.secret);
        let dns = networks::listen(&config.networks, &layout, &inquirer)?;
        let (ledger_file, ledger) = LedgerFile::open(layout.ledger())?;

        let boot = linux::boot_id()?;
        unattended::note_owner(&layout);
        retention::retain(&mut config, &mut disks, &layout, boot);
        let facts = cgroups.as_ref().map(CgroupFacts::of);
        let info = Arc::new(fingerprint(&config, identity.node, facts)?);
        let settings = Settings {
            info: Arc::new(model::NodeInfo { secret: identity.secret, ..(*info).clone() }),
            boot,
            first_session: Uuid::new_v4().into(),
            traced_cluster: identity.cluster,
            has_cgroup_kill: cgroups.as_ref().map_or(Ok(false), |it| it.keepers().has_kill())?,
            max_kill_timeout: config.max_kill_timeout,
            gc_max_allocs: config.gc_max_allocs,
            restart_offline_after: config.restart_offline_after,
        };
        let mut core = Reconciler::new(settings, ledger, now());

        let (sender, events) = unbounded_channel();
        let ledger = writer::start(ledger_file, copies, identity, sender.clone());
        let ledger = ledger.map_err(StartError::Thread)?;
        let storage = Storage::new(&config, &layout, disks, identity.node, boot);
        core.handle(storage.start(sender.clone()), now());
        let mut host = Host::new(config, info, layout, cgroups, storage, inquirer, sender.clone());
        host.preparations.reach_leader_by(link.client.clone(), identity.secret);
        let host = Arc::new(host);
        limitations.extend(host.secrets.limitation());
        let namer = host.clone();
        core.name_volumes_by(Box::new(move |alloc, work| namer.named_claims(alloc, work)));
        let planner = Arc::new(Planner::new(core));
        let handle = Handle::new(host.clone(), planner.clone(), limitations);
        // So that the first task need not wait for it. A launch tries again, and reports a failure.
        let early = host.clone();
        spawn_blocking(move || drop(early.spawner()));
        let executor = Executor::new(host, sender);
        let mut planning = JoinSet::new();
        planning
            .spawn(Loop { node: handle.clone(), planner, link, events, executor, ledger }.run());
        Ok(Self { handle, _dns: dns, planning })
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Returns if the planner or the ledger's writer has ended, which only a bug can make it do.
    /// Tasks run on under their keepers, but nothing restarts or stops them until the next agent.
    pub async fn halted(&mut self) {
        self.planning.join_next().await;
    }

    /// Stops planning, and leaves every task running for the next agent.
    pub async fn shutdown(mut self) {
        self.planning.shutdown().await;
    }

    /// Stops every task on its own terms, releases every network, pin and volume, and removes all
    /// that the node has outside `data_dir` and its disks.
    pub async fn release_all(mut self) -> Result<(), Leftovers> {
        let host = self.handle.host().clone();
        self.handle.planner().change(Reconciler::clean_up);
        self.wind_down(Reconciler::is_clean).await?;
        self.shutdown().await;
        host.storage.stop().await;
        let vacated =
            spawn_blocking(move || vacate(&host).map_err(|error| error.to_string())).await;
        vacated.unwrap_or_else(|panic| Err(panic.to_string())).map_err(|why| Leftovers(vec![why]))
    }

    /// Stops every task in order, and undoes every network and mount, for a host that is going down.
    /// No allocation ends: the next agent starts the same tasks, on its server's word.
    pub async fn suspend_all(mut self) -> Result<(), Leftovers> {
        let (host, planner) = (self.handle.host().clone(), self.handle.planner().clone());
        planner.change(Reconciler::shut_down);
        self.wind_down(Reconciler::is_shut_down).await?;
        let reported = planner.until(None, |core| (!core.owes_a_report()).then_some(()));
        let _ = tokio::time::timeout(REPORT_PATIENCE, reported).await;
        self.shutdown().await;
        host.storage.stop().await;
        Ok(())
    }

    /// Waits for as long as things keep going.
    async fn wind_down(&mut self, is_done: fn(&Reconciler) -> bool) -> Result<(), Leftovers> {
        let planner = self.handle.planner().clone();
        let patience = self.handle.host().config().max_kill_timeout + RELEASE_PATIENCE;
        // The tasks of a group stop in turn, so the patience starts over whenever something goes.
        let (mut held, mut since) = (None, Instant::now());
        loop {
            tokio::select! {
                () = planner.until(None, |core| is_done(core).then_some(())) => return Ok(()),
                () = tokio::time::sleep(PROGRESS_CHECK) => {}
                () = self.halted() => {
                    return Err(Leftovers(vec!["the node stopped on an internal error".into()]));
                }
            }
            let leftovers = planner.read(leftovers);
            let has_moved = held.replace(leftovers.len()) != Some(leftovers.len());
            if has_moved || planner.read(Reconciler::is_delaying_a_stop) {
                since = Instant::now();
            } else if since.elapsed() >= patience {
                return Err(Leftovers(leftovers));
            }
        }
    }
}

fn leftovers(core: &Reconciler) -> Vec<String> {
    let attempts = core.leftovers().into_iter().map(|(attempt, wait)| match attempt {
        Some(attempt) => format!("{attempt}: {wait}"),
        None => format!("the node: {wait}"),
    });
    let fixtures = core.fixtures().map(|(id, wait)| match wait {
        Some(wait) => format!("{id}: {wait}"),
        None => format!("{id}: waiting for the allocation's processes to be gone"),
    });
    let volumes = core.volumes().flat_map(|volume| volumes::leftovers(&volume));
    attempts.chain(fixtures).chain(volumes).collect()
}

fn vacate(host: &Host) -> Result<(), HostError> {
    for _ in 0..VACATE_TRIES {
        match host.vacate() {
            Err(HostError::Busy { .. }) => std::thread::sleep(VACATE_PAUSE),
            result => return result,
        }
    }
    host.vacate()
}

/// Also says what is not enforced on this host.
pub(crate) fn open_cgroups(layout: &Layout) -> linux::Result<(Option<Cgroups>, Vec<String>)> {
    match Cgroups::open(&layout.instance) {
        Ok(cgroups) => {
            let lacking = cgroups.unenforced().into_iter().map(|controller| {
                format!("this host has no {0} controller, so {0} limits are off", controller.name())
            });
            Ok((Some(cgroups), lacking.collect()))
        }
        Err(Unavailable::Failed(error)) => Err(error),
        Err(reason) => {
            let why = if linux::is_root() { reason.to_string() } else { "not root".to_owned() };
            let mut limitations = vec![
                format!("no cgroups ({why}): CPU, cores, memory and pids limits are off"),
                "a task's children are killed with it, but not if its keeper is killed".to_owned(),
            ];
            if !linux::is_root() {
                limitations.push("tasks run as you, and cannot set another `user`".to_owned());
            }
            Ok((None, limitations))
        }
    }
}

fn identify(copies: &Copies, layout: &Layout) -> linux::Result<Identity> {
    let Some(identity) = copies.find()? else { return copies.create() };
    if matches!(layout.ledger().try_exists(), Ok(false)) {
        tracing::warn!(
            node = %identity.node,
            path = %layout.ledger().display(),
            "the ledger is missing; rebuilding it from the host and the server"
        );
    }
    Ok(copies.renew(identity))
}
