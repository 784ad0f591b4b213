//! The three steps that start an attempt: its directory, its cgroup, and its keeper.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use keeper::{Launch, Logs, Spawner};
use linux::cgroup::Cgroups;
use model::{AllocId, AttemptId, Container, Driver, Fixture, FixtureId, Signal, Task, TaskName};
use reconcile::{Note, StopTerms, Work};

use super::container::{Built, Network, Starting};
use super::descriptions::{Denials, Description};
use super::mounts::{MountError, make_socket_directory};
use super::observe::lost;
use super::{Host, HostError};
use crate::environment::{self, Context, Environment, Variables};
use crate::networks::{Attached, OwnResolver};
use crate::secrets::Room;
use crate::task_dirs::{self, Occupant, SecretsEntry};
use crate::{Config, lock};

#[derive(Debug, thiserror::Error)]
pub(crate) enum PrepareError {
    #[error("the allocation has no task named {task:?}")]
    NoSuchTask { task: TaskName },
    #[error("the {driver} driver is not enabled on this node")]
    DriverDisabled { driver: &'static str },
    #[error(transparent)]
    Environment(#[from] environment::Error),
    #[error(transparent)]
    User(#[from] linux::UserError),
    #[error("this node's {driver} config denies tasks the {kind} {id}")]
    Denied { driver: &'static str, kind: &'static str, id: u32 },
    #[error("user.denylist in this node's client.options denies {driver} tasks the user {user:?}")]
    DeniedName { driver: &'static str, user: String },
    #[error("cannot run as user {user:?}, since the agent is not root")]
    NotRoot { user: String },
    #[error(transparent)]
    Directories(#[from] task_dirs::Error),
    #[error(transparent)]
    Mount(#[from] MountError),
    #[error("cannot encode the keeper's note: {0}")]
    Note(#[from] serde_json::Error),
}

impl PrepareError {
    /// Whether the job is at fault, and not the state that the node happens to be in.
    pub(super) fn is_of_job(&self) -> bool {
        !matches!(
            self,
            Self::Directories(task_dirs::Error::Create { .. })
                | Self::User(linux::UserError::Lookup { .. })
        )
    }
}

/// What a task's environment speaks of: its paths, and its node.
pub(super) struct Places {
    alloc_dir: PathBuf,
    /// As the task sees it, if it is a plugin.
    plugin_socket: Option<PathBuf>,
    node: Arc<Description>,
    denials: Denials,
}

/// What systemd tells a service about itself. A task that saw these would take itself for that service.
const SERVICE_MANAGERS_VARIABLES: [&str; 13] = [
    "CREDENTIALS_DIRECTORY",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "LISTEN_FDNAMES",
    "LISTEN_FDS",
    "LISTEN_PID",
    "MAINPID",
    "MEMORY_PRESSURE_WATCH",
    "MEMORY_PRESSURE_WRITE",
    "NOTIFY_SOCKET",
    "SYSTEMD_EXEC_PID",
    "WATCHDOG_PID",
    "WATCHDOG_USEC",
];

/// The agent's own environment, less those and what cannot be text.
pub(super) fn inherited_variables() -> Variables {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    let is_passed_on =
        |(name, _): &(String, String)| !SERVICE_MANAGERS_VARIABLES.contains(&&**name);
    std::env::vars_os().filter_map(text).filter(is_passed_on).collect()
}

impl Host {
    pub(super) fn make_directory(&self, attempt: &AttemptId, work: &Work) -> Result<(), HostError> {
        let task = self.runnable(attempt, work)?;
        let places = self.places(attempt.alloc, task);
        let environment = self.environment(attempt.alloc, work, task, &places, None);
        let user = self.host_user(task, &environment.map_err(PrepareError::from)?)?;
        let owner = user.map(|user| (user.credentials.uid, user.credentials.gid));
        let owner = owner.filter(|_| linux::is_root());
        self.layout.make_directories()?;
        self.run_dir.create_alloc(attempt.alloc)?;
        if task.plugin.is_some() {
            make_socket_directory(&self.layout, attempt, owner)?;
        }
        let occupant =
            task.driver.container().map_or(Occupant::HostUser(owner), |_| Occupant::Image);
        let (alloc_dir, name) = (places.alloc_dir, attempt.task.clone());
        let room = self.secrets.room_for(attempt.alloc, task).map_err(task_dirs::Error::from);
        let room = room.map_err(PrepareError::from)?;
        let made = linux::apart(move || {
            let secrets = room.as_ref().map_or(SecretsEntry::Directory, Room::entry);
            task_dirs::create(&alloc_dir, &name, occupant, secrets)?;
            room.map_or(Ok(()), |room| room.furnish(occupant))
        });
        Ok(made.map_err(PrepareError::from)?)
    }

    pub(super) fn make_cgroup(&self, attempt: &AttemptId, work: &Work) -> Result<(), HostError> {
        let Some(cgroups) = &self.cgroups else { return Ok(()) };
        let both = work.task(&attempt.task).zip(work.grant.tasks.get(&attempt.task));
        let (task, grant) = both.ok_or_else(|| no_such_task(attempt))?;
        let Config { drivers, raw_exec, .. } = &*self.config();
        let pids = match &task.driver {
            Driver::RawExec(own) => own.pids_limit.or(raw_exec.pids_limit),
            Driver::Exec(own) => own.pids_limit.or(drivers.exec.pids_limit),
            Driver::Docker(own) | Driver::Podman(own) => {
                own.pids_limit.or(drivers.of_images(task.driver.name()).1.pids_limit)
            }
        };
        Ok(cgroups.create(attempt, &grant.limits(pids)).map(drop)?)
    }

    pub(super) fn launch(&self, attempt: &AttemptId, work: &Work) -> Result<(), HostError> {
        let mut launch = self.describe(attempt, work)?;
        if work.lease().is_some() {
            self.storage.prepare_root()?;
            let page = self.storage.leases.for_launch(attempt.alloc)?;
            launch.lease = Some(page.ok_or(HostError::NoLease)?);
        }
        work.task(&attempt.task).into_iter().for_each(|it| self.open_task_api(attempt.alloc, it));
        let launched = self.spawner()?.launch(&launch)?;
        self.keepers.watch(attempt, launched.connection).map_err(lost(attempt))
    }

    /// Starts one if there is none, or it has died.
    pub fn spawner(&self) -> linux::Result<Arc<Spawner>> {
        let mut slot = lock(&self.spawner);
        if let Some(spawner) = slot.as_ref().filter(|spawner| spawner.is_alive()) {
            return Ok(spawner.clone());
        }
        self.cgroups.iter().try_for_each(Cgroups::restore)?;
        let keepers = self.cgroups.as_ref().map(|cgroups| cgroups.keepers());
        let program = &self.config().spawner_program;
        let spawner = Spawner::start(program, &self.run_dir, &self.exits, keepers)?;
        Ok(slot.insert(Arc::new(spawner)).clone())
    }

    fn describe(&self, attempt: &AttemptId, work: &Work) -> Result<Launch, HostError> {
        let task = self.runnable(attempt, work)?;
        // A new process is denied what is denied now, whenever its allocation came.
        let denials = self.descriptions.current().denials.clone();
        let places = Places { denials, ..self.places(attempt.alloc, task) };
        let joined = self.joined_network(attempt.alloc, work, task)?;
        let attached = joined.as_ref().map(|(_, attached)| attached);
        let environment = self.environment(attempt.alloc, work, task, &places, attached);
        let mut environment = environment.map_err(PrepareError::from)?;
        let user = self.host_user(task, &environment)?;
        user.iter().for_each(|user| environment.set_account(user));
        environment.add_rendered(self.templates.variables(attempt.alloc, &task.name));
        let group = work.job.spec.group(&work.slot.group);
        let group = group.map(|group| environment.group_network(&group.network)).transpose();
        let group = group.map_err(PrepareError::from)?.unwrap_or_default();
        let has_image = task.driver.container().is_some();
        let resolver = OwnResolver::of(&self.config().networks, attached, has_image);
        let network = Network { group, joined: joined.clone(), resolver };

        let credentials = user.map(|user| user.credentials).filter(|_| linux::is_root());
        let launch = Launch { credentials, ..self.outline(attempt, work, task)? };
        let starting = Starting { host: self, attempt, work, task, environment, network };
        let Built { container, stop_signal } = match (&task.driver, &launch.credentials) {
            (Driver::RawExec(config), _) => return starting.raw_exec(config, launch),
            (Driver::Exec(config), Some(user)) => starting.exec(config, user.clone())?,
            (Driver::Exec(_), None) => return Err(disabled(task).into()),
            (Driver::Docker(config) | Driver::Podman(config), _) => starting.docker(config)?,
        };
        let secrets = self.secrets.mount(attempt.alloc, task);
        let oom_score_adj = task.driver.container().and_then(|config| config.oom_score_adj);
        Ok(Launch {
            container: Some(keeper::Container { secrets, ..container }),
            kill_signal: task.kill_signal.or(stop_signal).unwrap_or(launch.kill_signal),
            oom_score_adj: oom_score_adj.map_or(0, u16::cast_signed),
            ..launch
        })
    }

    /// What a launch says under every driver. It has nothing to run yet.
    fn outline(
        &self,
        attempt: &AttemptId,
        work: &Work,
        task: &Task,
    ) -> Result<Launch, PrepareError> {
        let alloc_dir = self.layout.alloc(attempt.alloc);
        let task_dir = alloc_dir.join(task.name.as_str());
        let terms = StopTerms::of(task, self.config().max_kill_timeout);
        let logs = Logs {
            directory: alloc_dir.join("alloc/logs"),
            stem: task.name.to_string(),
            max_files: task.logs.max_files,
            max_file_bytes: u64::from(task.logs.max_file_mb) << 20,
        };
        Ok(Launch {
            attempt: attempt.clone(),
            program: String::new(),
            tried_first: Vec::new(),
            args: Vec::new(),
            env: Variables::new(),
            cwd: task_dir.clone(),
            home: task_dir,
            credentials: None,
            oom_score_adj: 0,
            cgroup: self.cgroup(attempt),
            mounts: None,
            logs: (!task.logs.disabled).then_some(logs),
            network: None,
            container: None,
            kill_signal: terms.signal.unwrap_or(Signal::Term),
            kill_timeout: terms.timeout,
            lease: None,
            note: serde_json::to_value(Note::of(work, task))?,
        })
    }

    fn runnable<'a>(&self, attempt: &AttemptId, work: &'a Work) -> Result<&'a Task, PrepareError> {
        let task = work.task(&attempt.task).ok_or_else(|| no_such_task(attempt))?;
        let is_enabled = match task.driver {
            Driver::RawExec(_) => self.config().raw_exec.enabled,
            _ => {
                self.cgroups.is_some()
                    && !self.config().drivers.disabled.contains(task.driver.name())
            }
        };
        if is_enabled { Ok(task) } else { Err(disabled(task)) }
    }

    fn joined_network(
        &self,
        alloc: AllocId,
        work: &Work,
        task: &Task,
    ) -> Result<Option<(FixtureId, Attached)>, HostError> {
        let group = work.job.spec.group(&work.slot.group);
        let Some((fixture, _)) = group.and_then(|group| Fixture::network_of(group, task)) else {
            return Ok(None);
        };
        let id = FixtureId { alloc, fixture };
        let attached = self.networks.attached(&id)?;
        Ok(Some((id, attached)))
    }

    /// Resolves the references in a string of a job, as `task` sees them. An error names `field`.
    pub(crate) fn interpolate(
        &self,
        alloc: AllocId,
        work: &Work,
        task: &TaskName,
        field: &str,
        text: &str,
    ) -> Result<String, PrepareError> {
        let task =
            work.task(task).ok_or_else(|| PrepareError::NoSuchTask { task: task.clone() })?;
        let places = self.places(alloc, task);
        let mut environment = self.environment(alloc, work, task, &places, None)?;
        environment.add_rendered(self.templates.variables(alloc, &task.name));
        Ok(environment.config_value(field, text)?)
    }

    /// As the task's templates see it: with its network, and with nothing that they set themselves.
    pub(crate) fn with_environment<T>(
        &self,
        alloc: AllocId,
        work: &Work,
        task: &Task,
        look: impl FnOnce(&Environment<'_>) -> T,
    ) -> Result<T, HostError> {
        let (places, joined) = (self.places(alloc, task), self.joined_network(alloc, work, task)?);
        let attached = joined.as_ref().map(|(_, attached)| attached);
        let environment = self.environment(alloc, work, task, &places, attached);
        Ok(look(&environment.map_err(PrepareError::from)?))
    }

    /// A container's `config`, as it resolves before there is a network.
    pub(super) fn resolve_container(
        &self,
        alloc: AllocId,
        work: &Work,
        task: &Task,
        config: &Container,
    ) -> Result<Container, PrepareError> {
        let places = self.places(alloc, task);
        Ok(self.environment(alloc, work, task, &places, None)?.container(config)?)
    }

    pub(super) fn places(&self, alloc: AllocId, task: &Task) -> Places {
        let on_host = self.layout.plugin_socket(alloc, &task.name);
        let plugin_socket = task.plugin.as_ref().map(|plugin| match task.driver {
            Driver::RawExec(_) => on_host,
            _ => Path::new(&plugin.mount_dir).join(on_host.file_name().unwrap_or_default()),
        });
        let node = self.descriptions.of(alloc);
        let denials = node.denials.clone();
        Places { alloc_dir: self.layout.alloc(alloc), plugin_socket, node, denials }
    }

    pub(super) fn environment<'a>(
        &'a self,
        alloc: AllocId,
        work: &'a Work,
        task: &'a Task,
        places: &'a Places,
        network: Option<&'a Attached>,
    ) -> Result<Environment<'a>, environment::Error> {
        let mut access = self.tokens.variables(alloc, task);
        let socket = self.task_api_path(alloc, task);
        access.insert("NOMAD_UNIX_ADDR".to_owned(), format!("unix://{}", socket.display()));
        Environment::new(
            access,
            Context {
                job: &work.job,
                slot: &work.slot,
                task,
                alloc,
                grant: &work.grant,
                node: &places.node.info,
                region: &places.node.region,
                alloc_dir: &places.alloc_dir,
                plugin_socket: places.plugin_socket.as_deref(),
                interface: network
                    .and_then(|it| it.interface.as_deref().zip(it.addresses.first().copied())),
                parent_cgroup: self.parent_cgroup.as_deref(),
                inherited: &self.inherited,
                env_denylist: &places.denials.env_denylist,
                denied_envvars: &places.denials.denied_envvars,
            },
        )
    }
}

fn no_such_task(attempt: &AttemptId) -> PrepareError {
    PrepareError::NoSuchTask { task: attempt.task.clone() }
}

fn disabled(task: &Task) -> PrepareError {
    PrepareError::DriverDisabled { driver: task.driver.name() }
}
