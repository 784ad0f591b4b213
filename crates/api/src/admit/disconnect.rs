//! The `disconnect` block, and the older fields of a group that it stands for.

use std::time::Duration;

use model::{Disconnect, Driver, Group, JobKind, Lease, NamespaceMode, Reconcile};

use super::Report;
use crate::duration::format;
use crate::job::{DisconnectStrategy, Nanoseconds};
use crate::suggest::quoted;

pub(super) struct OlderFields {
    pub stop_after_client_disconnect: Option<Nanoseconds>,
    pub max_client_disconnect: Option<Nanoseconds>,
    pub prevent_reschedule_on_lost: Option<bool>,
}

pub(super) fn disconnect(
    block: DisconnectStrategy,
    older: &OlderFields,
    kind: JobKind,
    report: &mut Report,
) -> Disconnect {
    let DisconnectStrategy { lost_after, stop_on_client_after, replace, reconcile } = block;
    report.within("disconnect", |report| {
        let lost_after = either(
            ("lost_after", lost_after),
            ("max_client_disconnect", older.max_client_disconnect),
            report,
        );
        let stop_on_client_after = either(
            ("stop_on_client_after", stop_on_client_after),
            ("stop_after_client_disconnect", older.stop_after_client_disconnect),
            report,
        );
        report.require(
            lost_after.is_none() || stop_on_client_after.is_none(),
            "lost_after and stop_on_client_after cannot both be set",
        );
        if let Some(period) = stop_on_client_after {
            check_lease(period, kind, report);
        }
        let rules = Reconcile::ALL.map(|rule| (rule.name(), rule));
        let reconcile = reconcile.filter(|word| !word.is_empty());
        let reconcile = reconcile.and_then(|word| report.choice("reconcile", &word, &rules));
        Disconnect {
            lost_after,
            replace: replace != Some(false) && older.prevent_reschedule_on_lost != Some(true),
            reconcile: reconcile.unwrap_or(Reconcile::BestScore),
            stop_on_client_after,
        }
    })
}

/// Zero stands for none.
fn either(
    (name, value): (&str, Option<Nanoseconds>),
    (older_name, older): (&str, Option<Nanoseconds>),
    report: &mut Report,
) -> Option<Duration> {
    let [value, older] = [(name, value), (older_name, older)]
        .map(|(name, value)| Some(report.duration(name, value)).filter(|it| !it.is_zero()));
    report.require(
        value.zip(older).is_none_or(|(value, older)| value == older),
        format_args!("{name} and the group's {older_name} disagree; drop {older_name}"),
    );
    value.or(older)
}

fn check_lease(period: Duration, kind: JobKind, report: &mut Report) {
    report.require(
        !kind.runs_on_every_node(),
        format_args!("stop_on_client_after is for service and batch jobs, not {}", kind.name()),
    );
    report.require(
        period >= Lease::SHORTEST,
        format_args!("stop_on_client_after must be at least {}", format(Lease::SHORTEST)),
    );
    if period < Lease::OUTLASTS_FAILOVER {
        report.warn(format_args!(
            "stop_on_client_after of {} may not outlast a server's failover or restart, which \
             would then stop the group's tasks; {} or more does",
            format(period),
            format(Lease::OUTLASTS_FAILOVER)
        ));
    }
}

/// A lease is enforced by ending the task's pid namespace.
pub(super) fn check_leased_tasks(group: &Group, report: &mut Report) {
    for task in group.tasks.iter().filter(|_| group.lease().is_some()) {
        report.require(
            !shares_host_pids(&task.driver),
            format_args!(
                "task {}: pid_mode = \"host\" cannot go with stop_on_client_after",
                quoted(&task.name)
            ),
        );
    }
}

fn shares_host_pids(driver: &Driver) -> bool {
    match driver {
        Driver::RawExec(_) => false,
        Driver::Exec(exec) => exec.pid_mode == Some(NamespaceMode::Host),
        Driver::Docker(it) | Driver::Podman(it) => it.pid_mode == NamespaceMode::Host,
    }
}
