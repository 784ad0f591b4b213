//! Whom a task runs as, and whether the operator allows that.

use linux::User;
use model::{Driver, Task};

use super::Host;
use super::launch::PrepareError;
use crate::environment::Environment;

/// Whom `exec` tasks run as, unless they say.
const UNPRIVILEGED: &str = "nobody";

impl Host {
    /// `None` for the agent's own, and for a task whose user is one of its image's.
    pub(super) fn host_user(
        &self,
        task: &Task,
        environment: &Environment<'_>,
    ) -> Result<Option<User>, PrepareError> {
        let name = environment.user()?.filter(|name| !name.is_empty());
        let name = match task.driver {
            Driver::RawExec(_) => name,
            Driver::Exec(_) => Some(name.unwrap_or_else(|| UNPRIVILEGED.to_owned())),
            Driver::Docker(_) | Driver::Podman(_) => {
                let name = name.as_deref().and_then(|name| name.split(':').next());
                return self.check_name(task, name).map(|()| None);
            }
        };
        let user = name.as_deref().map(linux::lookup_user).transpose()?;
        self.check_name(task, user.as_ref().and_then(|user| user.name.as_deref()))?;
        self.check_ids(task, user.as_ref())?;
        let own = rustix::process::getuid().as_raw();
        if !linux::is_root() && user.as_ref().is_some_and(|user| user.credentials.uid != own) {
            return Err(PrepareError::NotRoot { user: name.unwrap_or_default() });
        }
        Ok(user)
    }

    fn check_name(&self, task: &Task, name: Option<&str>) -> Result<(), PrepareError> {
        let driver = task.driver.name();
        match name.filter(|name| self.config().drivers.denied_users.denies(driver, name)) {
            Some(name) => Err(PrepareError::DeniedName { driver, user: name.to_owned() }),
            None => Ok(()),
        }
    }

    fn check_ids(&self, task: &Task, user: Option<&User>) -> Result<(), PrepareError> {
        let (uid, gids) = match user.map(|user| &user.credentials) {
            Some(it) => (it.uid, [&[it.gid], it.groups.as_slice()].concat()),
            None => (rustix::process::getuid().as_raw(), vec![rustix::process::getgid().as_raw()]),
        };
        let config = self.config();
        let (raw_exec, exec) = (&config.raw_exec, &config.drivers.exec);
        let (denied_uids, denied_gids) = match task.driver {
            Driver::RawExec(_) => (&raw_exec.denied_host_uids, &raw_exec.denied_host_gids),
            _ => (&exec.denied_host_uids, &exec.denied_host_gids),
        };
        let gids = gids.into_iter().map(|gid| ("gid", gid, denied_gids));
        let mut ids = [("uid", uid, denied_uids)].into_iter().chain(gids);
        match ids.find(|(_, id, denied)| denied.iter().any(|range| range.contains(id))) {
            Some((kind, id, _)) => {
                Err(PrepareError::Denied { driver: task.driver.name(), kind, id })
            }
            None => Ok(()),
        }
    }
}
