//! The `config` of a task that runs a program of the host.

use model::{Exec, NamespaceMode, RawExec};

use super::{OOM_SCORE_ADJ, Settings, capabilities, pids_limit, work_dir};

pub(super) fn raw_exec(config: &mut Settings<'_>) -> RawExec {
    config.refuse("cgroup_v1_override", &[], "");
    config.refuse("cgroup_v2_override", &[], "");
    RawExec {
        command: config.required("command"),
        args: config.texts("args"),
        work_dir: work_dir(config, "work_dir"),
        oom_score_adj: config.number("oom_score_adj", OOM_SCORE_ADJ),
        denied_envvars: config.texts("denied_envvars"),
        pids_limit: pids_limit(config),
    }
}

pub(super) fn exec(config: &mut Settings<'_>) -> Exec {
    let modes = [("private", NamespaceMode::Private), ("host", NamespaceMode::Host)];
    Exec {
        command: config.required("command"),
        args: config.texts("args"),
        work_dir: work_dir(config, "work_dir"),
        pid_mode: config.choice("pid_mode", &modes),
        ipc_mode: config.choice("ipc_mode", &modes),
        capabilities: capabilities(config),
        pids_limit: pids_limit(config),
    }
}
