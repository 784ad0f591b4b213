//! The `raw_exec` driver: a task that is a program of the host.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use keeper::Launch;
use linux::Context;
use model::{Dns, RawExec};

use super::HostError;
use super::container::{self, Starting};
use super::launch::PrepareError;
use crate::files::make_directory;
use crate::task_dirs;

impl Starting<'_> {
    /// Gives `launch` its program.
    pub(super) fn raw_exec(self, config: &RawExec, launch: Launch) -> Result<Launch, HostError> {
        let config = self.environment.raw_exec(config).map_err(PrepareError::from)?;
        let resolv_conf = self.network.resolv_conf(&Dns::default())?;
        let resolver = resolv_conf.map(|text| self.write_resolver(text)).transpose()?;
        let (attempt, environment) = (self.attempt, &self.environment);
        let mounts = self.host.mounts(attempt, self.work, self.task, environment, resolver)?;
        let own_copies = own_copies(&config.command, &launch.home);
        let (program, tried_first) = match mounts {
            // The command may be in a volume, which only the task can see.
            Some(_) => (config.command, own_copies),
            None => (first_file(own_copies).unwrap_or(config.command), Vec::new()),
        };
        Ok(Launch {
            program,
            tried_first,
            args: config.args,
            cwd: config.work_dir.map_or_else(|| launch.home.clone(), PathBuf::from),
            oom_score_adj: config.oom_score_adj.map_or(0, u16::cast_signed),
            mounts,
            network: self.network.namespace(),
            env: self.environment.into_variables(),
            ..launch
        })
    }

    /// Returns the file that the task is to see as `/etc/resolv.conf`.
    fn write_resolver(&self, text: String) -> Result<PathBuf, container::Error> {
        let (alloc_dir, task) = (self.alloc_dir(), self.task.name.clone());
        linux::apart(move || {
            let resolvers = task_dirs::hidden(&alloc_dir)?.join("resolvers");
            make_directory(&resolvers, 0o700)?;
            let path = resolvers.join(task.as_str());
            fs::write(&path, text).context("write", &path)?;
            fs::set_permissions(&path, Permissions::from_mode(0o644)).context("open up", &path)?;
            Ok(path)
        })
    }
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
