//! A task's environment, and the values of the references in its text. Nothing here does I/O.
//!
//! Each layer can refer to the node and to the layers before it, and overrides them:
//!
//! 1. the agent's own environment, unless the task runs from an image
//! 2. the `NOMAD_*` variables, and a storage plugin's `CSI_ENDPOINT`
//! 3. `meta` of the job, the group and the task, as `NOMAD_META_*`
//! 4. the task's `env`, whose values can also refer to each other
//! 5. what its templates set, in which nothing is a reference

mod config;
mod runtime;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;

use model::{AllocId, Driver, Grant, Job, NodeInfo, Slot, Task, VolumeMount, wildcard_match};

pub use template::Problem;
use template::{Syntax, expand};

pub type Variables = BTreeMap<String, String>;

/// How long a chain of `env` values that refer to each other may be. It bounds the recursion.
const MAX_NESTING: usize = 32;
/// Linux gives a program 2 MiB of arguments and variables by default, and never over 6.
const MAX_TOTAL_BYTES: usize = 6 << 20;

/// These describe the agent's own shell, and would mislead a task's.
const NEVER_INHERITED: [&str; 2] = ["PWD", "OLDPWD"];

/// Names the field but never its value, which may be a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field} cannot be used: {problem}")]
pub struct Error {
    pub field: String,
    pub problem: Problem,
}

/// All that a task's environment depends on. Patterns use `*` for any text.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub job: &'a Job,
    pub slot: &'a Slot,
    pub task: &'a Task,
    pub alloc: AllocId,
    pub grant: &'a Grant,
    pub node: &'a NodeInfo,
    pub region: &'a str,
    pub alloc_dir: &'a Path,
    pub parent_cgroup: Option<&'a str>,
    /// Where the task listens, as it sees it, if it is a storage plugin.
    pub plugin_socket: Option<&'a Path>,
    /// Its interface and address, if it is in a network namespace that has them.
    pub interface: Option<(&'a str, IpAddr)>,
    /// The agent's own environment.
    pub inherited: &'a Variables,
    /// Patterns for variables that are not inherited. A job may still set them.
    pub env_denylist: &'a [String],
    /// The node's patterns for variables that no `raw_exec` task gets, whoever sets them, and that
    /// no task inherits. The task's own are read from its config.
    pub denied_envvars: &'a [String],
}

/// It has no `Debug`, as its values may be secrets.
pub struct Environment<'a> {
    context: Context<'a>,
    variables: Variables,
}

impl<'a> Environment<'a> {
    /// `access` says where the API is, and holds the tokens that the task is given.
    pub fn new(access: Variables, context: Context<'a>) -> Result<Self, Error> {
        let mut variables = inherited(&context);
        variables.extend(runtime::variables(&context).into_iter().chain(access));
        if let Some(socket) = context.plugin_socket {
            variables.insert("CSI_ENDPOINT".to_owned(), format!("unix://{}", socket.display()));
        }
        let mut environment = Self { context, variables };
        let meta = environment.meta()?;
        environment.variables.extend(meta);
        let own = TaskEnv::resolve(&environment)?;
        environment.variables.extend(own);
        Ok(environment)
    }

    /// The task's `user`, with its references resolved.
    pub fn user(&self) -> Result<Option<String>, Error> {
        let user = self.context.task.user.as_deref();
        user.map(|user| self.interpolate(user, Syntax::Plain).map_err(at("user"))).transpose()
    }

    /// Describes the account that [`Self::user`] turned out to be, unless the task's `env` does.
    pub fn set_account(&mut self, user: &linux::User) {
        let name = user.name.clone().unwrap_or_else(|| user.credentials.uid.to_string());
        let home = user.home.as_deref().map_or("/".into(), Path::to_string_lossy);
        for (variable, value) in [("USER", &*name), ("LOGNAME", &name), ("HOME", &home)] {
            if !self.context.task.env.contains_key(variable) {
                self.variables.insert(variable.to_owned(), value.to_owned());
            }
        }
    }

    pub fn add_rendered(&mut self, variables: Variables) {
        self.variables.extend(variables);
    }

    /// A variable or a property of the node.
    pub fn look_up(&self, name: &str) -> Option<String> {
        self.value(name)
    }

    /// A string of the task's `config`, with its references resolved.
    pub fn config_value(&self, field: &str, text: &str) -> Result<String, Error> {
        self.interpolate(text, Syntax::Config).map_err(at(field))
    }

    /// A string that has no escapes, with its references resolved.
    pub fn plain_value(&self, field: &str, text: &str) -> Result<String, Error> {
        self.interpolate(text, Syntax::Plain).map_err(at(field))
    }

    /// A mount's `destination`, with its references resolved.
    pub fn destination(&self, mount: &VolumeMount) -> Result<String, Error> {
        let field = format!("the destination of volume_mount {:?}", mount.volume);
        self.interpolate(&mount.destination, Syntax::Plain).map_err(at(&field))
    }

    /// All that a task in a container is given, beside what its image sets.
    pub fn variables(&self) -> &Variables {
        &self.variables
    }

    /// All that a program of the host is given.
    pub fn into_variables(mut self) -> Variables {
        let Driver::RawExec(config) = &self.context.task.driver else { return self.variables };
        self.variables.retain(|name, _| {
            !matches_any(self.context.denied_envvars, name)
                && !matches_any(&config.denied_envvars, name)
        });
        self.variables
    }

    fn interpolate(&self, text: &str, syntax: Syntax) -> Result<String, Problem> {
        expand(text, syntax, |reference| Ok(self.value(reference)))
    }

    fn value(&self, reference: &str) -> Option<String> {
        let dotted = template::dotted(reference);
        if dotted == "node.region" {
            return Some(self.context.region.to_owned());
        }
        self.context.node.property(&dotted).map(String::from).or_else(|| {
            let name = dotted.strip_prefix("env.").unwrap_or(&dotted);
            // A job that has the port `my-db` may write `${NOMAD_PORT_my-db}`. With any other
            // start, `${A-b}` is the shell's way to give a default.
            let cleaned = || name.starts_with("NOMAD_").then(|| runtime::clean(name));
            let exact = self.variables.get(reference).or_else(|| self.variables.get(name));
            exact.or_else(|| self.variables.get(&cleaned()?)).cloned()
        })
    }

    fn meta(&self) -> Result<Variables, Error> {
        let Context { job, slot, task, .. } = self.context;
        let group = job.spec.group(&slot.group).map(|group| &group.meta);
        let levels = [Some(&job.spec.meta), group, Some(&task.meta)];
        let (mut exact, mut upper_case) = (Variables::new(), Variables::new());
        let mut budget = Budget::default();
        for (key, value) in levels.into_iter().flatten().flatten() {
            let mut resolve = |text| {
                let resolved = self.interpolate(text, Syntax::Plain);
                resolved.and_then(|text| budget.spend(text)).map_err(at(&format!("meta {key:?}")))
            };
            let (name, value) = (runtime::clean(&resolve(key)?), resolve(value)?);
            upper_case.insert(format!("NOMAD_META_{}", name.to_ascii_uppercase()), value.clone());
            exact.insert(format!("NOMAD_META_{name}"), value);
        }
        // A key that was written in upper case wins over another's upper-case copy.
        upper_case.extend(exact);
        Ok(upper_case)
    }
}

fn inherited(context: &Context) -> Variables {
    let is_confined = match context.task.driver {
        Driver::RawExec(_) => false,
        Driver::Exec(_) => true,
        Driver::Docker(_) | Driver::Podman(_) => return Variables::new(),
    };
    let mut variables = context.inherited.clone();
    variables.retain(|name, _| {
        !NEVER_INHERITED.contains(&name.as_str())
            && !matches_any(context.env_denylist, name)
            && !matches_any(context.denied_envvars, name)
    });
    if is_confined {
        variables.remove("TMPDIR");
    }
    variables
}

/// Resolves the task's `env`. A value that refers to itself, as `PATH = "${PATH}:/opt/bin"` does,
/// gets what the layers below hold.
struct TaskEnv<'a> {
    below: &'a Environment<'a>,
    resolved: Variables,
    in_progress: Vec<&'a str>,
    budget: Budget,
}

impl<'a> TaskEnv<'a> {
    fn resolve(below: &'a Environment<'a>) -> Result<Variables, Error> {
        let (resolved, budget) = (Variables::new(), Budget::default());
        let mut env = Self { below, resolved, in_progress: Vec::new(), budget };
        for name in below.context.task.env.keys() {
            let is_valid = !name.is_empty() && !name.contains(['=', '\0']);
            let outcome = if is_valid { env.own(name) } else { Err(Problem::BadName) };
            outcome.map_err(at(&format!("env {name:?}")))?;
        }
        Ok(env.resolved)
    }

    fn own(&mut self, name: &str) -> Result<Option<String>, Problem> {
        if let Some(value) = self.resolved.get(name) {
            return Ok(Some(value.clone()));
        }
        let entry = self.below.context.task.env.get_key_value(name);
        let Some((name, text)) = entry.filter(|_| !self.in_progress.contains(&name)) else {
            return Ok(None);
        };
        if self.in_progress.len() == MAX_NESTING {
            return Err(Problem::TooDeep);
        }
        self.in_progress.push(name);
        let value = expand(text, Syntax::Plain, |reference| {
            let dotted = template::dotted(reference);
            let own = self.own(dotted.strip_prefix("env.").unwrap_or(&dotted))?;
            Ok(own.or_else(|| self.below.value(reference)))
        })?;
        self.in_progress.pop();
        self.resolved.insert(name.clone(), self.budget.spend(value.clone())?);
        Ok(Some(value))
    }
}

/// Stops a small job file from expanding to more than any program could be given.
#[derive(Default)]
struct Budget {
    spent_bytes: usize,
}

impl Budget {
    fn spend(&mut self, text: String) -> Result<String, Problem> {
        self.spent_bytes += text.len();
        if self.spent_bytes > MAX_TOTAL_BYTES { Err(Problem::TooMuch) } else { Ok(text) }
    }
}

fn at(field: &str) -> impl FnOnce(Problem) -> Error {
    move |problem| Error { field: field.to_owned(), problem }
}

fn matches_any(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| wildcard_match(pattern, name))
}
