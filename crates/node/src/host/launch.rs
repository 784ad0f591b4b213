//! The three steps that start an attempt: its directory, its cgroup, and its keeper.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use keeper::{Launch, Logs, Spawner};
use linux::User;
use linux::cgroup::Cgroups;
use model::{AllocId, AttemptId, Driver, Task, TaskName};
use reconcile::{Note, StopTerms, Work};

use super::mounts::{MountError, make_socket_directory};
use super::observe::lost;
use super::{Host, HostError, lock};
use crate::environment::{self, Context, Environment, Variables};
use crate::task_dirs;

#[derive(Debug, thiserror::Error)]
pub(crate) enum PrepareError {
    #[error("the allocation has no task named {task:?}")]
    NoSuchTask { task: TaskName },
    #[error("the raw_exec driver is not enabled on this node")]
    DriverDisabled,
    #[error(transparent)]
    Environment(#[from] environment::Error),
    #[error(transparent)]
    User(#[from] linux::UserError),
    #[error("this node's raw_exec config denies tasks the {kind} {id}")]
    Denied { kind: &'static str, id: u32 },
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

/// A task with its references and its user resolved.
struct Resolved<'a> {
    task: &'a Task,
    environment: Environment<'a>,
    /// `None` for the agent's own.
    user: Option<User>,
}

/// The paths that a task's environment speaks of.
struct Places {
    alloc_dir: PathBuf,
    plugin_socket: PathBuf,
}

/// The agent's own environment, less what cannot be text.
pub(super) fn inherited_variables() -> Variables {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    std::env::vars_os().filter_map(text).collect()
}

impl Host {
    pub(super) fn make_directory(&self, attempt: &AttemptId, work: &Work) -> Result<(), HostError> {
        let places = self.places(attempt.alloc, &attempt.task);
        let Resolved { task, user, .. } = self.resolve(attempt, work, &places)?;
        let owner = user.map(|user| (user.credentials.uid, user.credentials.gid));
        self.layout.make_directories()?;
        self.run_dir.create_alloc(attempt.alloc)?;
        if task.plugin.is_some() {
            make_socket_directory(&self.layout, attempt, owner)?;
        }
        let made = task_dirs::create(&places.alloc_dir, &[(attempt.task.clone(), owner)]);
        Ok(made.map_err(PrepareError::from)?)
    }

    pub(super) fn make_cgroup(&self, attempt: &AttemptId, work: &Work) -> Result<(), HostError> {
        let Some(cgroups) = &self.cgroups else { return Ok(()) };
        let both = work.task(&attempt.task).zip(work.grant.tasks.get(&attempt.task));
        let (task, grant) = both.ok_or_else(|| no_such_task(attempt))?;
        let Driver::RawExec(config) = &task.driver else {
            return Err(PrepareError::DriverDisabled.into());
        }; // SCAFFOLD
        let pids = config.pids_limit.or(self.config.raw_exec.pids_limit);
        Ok(cgroups.create(attempt, &grant.limits(pids)).map(drop)?)
    }

    pub(super) fn launch(&self, attempt: &AttemptId, work: &Work) -> Result<(), HostError> {
        let launch = self.describe(attempt, work)?;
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
        let program = &self.config.spawner_program;
        let spawner = Spawner::start(program, &self.run_dir, &self.exits, keepers)?;
        Ok(slot.insert(Arc::new(spawner)).clone())
    }

    fn describe(&self, attempt: &AttemptId, work: &Work) -> Result<Launch, PrepareError> {
        let places = self.places(attempt.alloc, &attempt.task);
        let Resolved { task, environment, user } = self.resolve(attempt, work, &places)?;
        let Driver::RawExec(config) = &task.driver else {
            return Err(PrepareError::DriverDisabled);
        }; // SCAFFOLD
        let config = environment.raw_exec(config)?;
        let task_dir = places.alloc_dir.join(task.name.as_str());
        let mounts = self.mounts(attempt, work, task, &environment)?;
        let own_copies = own_copies(&config.command, &task_dir);
        let (program, tried_first) = match mounts {
            // The command may be in a volume, which only the task can see.
            Some(_) => (config.command, own_copies),
            None => (first_file(own_copies).unwrap_or(config.command), Vec::new()),
        };
        let terms = StopTerms::of(task, self.config.max_kill_timeout);
        let logs = Logs {
            directory: places.alloc_dir.join("alloc/logs"),
            stem: task.name.to_string(),
            max_files: task.logs.max_files,
            max_file_bytes: u64::from(task.logs.max_file_mb) << 20,
        };
        Ok(Launch {
            attempt: attempt.clone(),
            program,
            tried_first,
            args: config.args,
            env: environment.into_variables(),
            cwd: config.work_dir.map_or_else(|| task_dir.clone(), PathBuf::from),
            home: task_dir,
            credentials: user.map(|user| user.credentials),
            oom_score_adj: config.oom_score_adj.map_or(0, u16::cast_signed),
            cgroup: self.cgroup(attempt),
            mounts,
            logs: (!task.logs.disabled).then_some(logs),
            network: None,
            container: None,
            kill_signal: terms.signal.unwrap_or(model::Signal::Term),
            kill_timeout: terms.timeout,
            note: serde_json::to_value(Note::of(work, task))?,
        })
    }

    /// Resolves the references in a string of a job, as `task` sees them. An error names `field`.
    #[allow(dead_code)] // SCAFFOLD
    pub(super) fn interpolate(
        &self,
        alloc: AllocId,
        work: &Work,
        task: &TaskName,
        field: &str,
        text: &str,
    ) -> Result<String, PrepareError> {
        let places = self.places(alloc, task);
        let task =
            work.task(task).ok_or_else(|| PrepareError::NoSuchTask { task: task.clone() })?;
        Ok(self.environment(alloc, work, task, &places)?.config_value(field, text)?)
    }

    fn places(&self, alloc: AllocId, task: &TaskName) -> Places {
        Places {
            alloc_dir: self.layout.alloc(alloc),
            plugin_socket: self.layout.plugin_socket(alloc, task),
        }
    }

    fn environment<'a>(
        &'a self,
        alloc: AllocId,
        work: &'a Work,
        task: &'a Task,
        places: &'a Places,
    ) -> Result<Environment<'a>, environment::Error> {
        Environment::new(Context {
            job: &work.job,
            slot: &work.slot,
            task,
            alloc,
            grant: &work.grant,
            node: &self.info,
            region: &self.config.region,
            alloc_dir: &places.alloc_dir,
            plugin_socket: task.plugin.as_ref().map(|_| places.plugin_socket.as_path()),
            parent_cgroup: self.parent_cgroup.as_deref(),
            inherited: &self.inherited,
            env_denylist: &self.config.env_denylist,
            denied_envvars: &self.config.raw_exec.denied_envvars,
        })
    }

    fn resolve<'a>(
        &'a self,
        attempt: &AttemptId,
        work: &'a Work,
        places: &'a Places,
    ) -> Result<Resolved<'a>, PrepareError> {
        let task = work.task(&attempt.task).ok_or_else(|| no_such_task(attempt))?;
        if !self.config.raw_exec.enabled {
            return Err(PrepareError::DriverDisabled);
        }
        let mut environment = self.environment(attempt.alloc, work, task, places)?;
        let name = environment.user()?.filter(|name| !name.is_empty());
        let mut user = name.as_deref().map(linux::lookup_user).transpose()?;
        self.check_denied(user.as_ref())?;
        if let Some(user) = &user {
            environment.set_account(user);
        }
        if !linux::is_root()
            && user
                .take()
                .is_some_and(|it| it.credentials.uid != rustix::process::getuid().as_raw())
        {
            return Err(PrepareError::NotRoot { user: name.unwrap_or_default() });
        }
        Ok(Resolved { task, environment, user })
    }

    fn check_denied(&self, user: Option<&User>) -> Result<(), PrepareError> {
        let (uid, gids) = match user.map(|user| &user.credentials) {
            Some(it) => (it.uid, [&[it.gid], it.groups.as_slice()].concat()),
            None => (rustix::process::getuid().as_raw(), vec![rustix::process::getgid().as_raw()]),
        };
        let config = &self.config.raw_exec;
        let uid = [("uid", uid, &config.denied_host_uids)];
        let gids = gids.into_iter().map(|gid| ("gid", gid, &config.denied_host_gids));
        let mut ids = uid.into_iter().chain(gids);
        match ids.find(|(_, id, denied)| denied.iter().any(|range| range.contains(id))) {
            Some((kind, id, _)) => Err(PrepareError::Denied { kind, id }),
            None => Ok(()),
        }
    }
}

fn no_such_task(attempt: &AttemptId) -> PrepareError {
    PrepareError::NoSuchTask { task: attempt.task.clone() }
}

/// As in Nomad, a relative command is looked for in `local/` and in the task's directory before
/// the `PATH` has its turn.
fn own_copies(command: &str, task_dir: &Path) -> Vec<PathBuf> {
    match command.starts_with('/') {
        true => Vec::new(),
        false => vec![task_dir.join("local").join(command), task_dir.join(command)],
    }
}

fn first_file(paths: Vec<PathBuf>) -> Option<String> {
    if paths.is_empty() {
        return None;
    }
    let find = move || Ok::<_, linux::Error>(paths.into_iter().find(|path| path.is_file()));
    linux::apart(find).ok()??.into_os_string().into_string().ok()
}
