//! A task's `driver` and its `config`.

mod container;
mod image;
mod mounts;
mod program;
mod settings;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use model::{CapabilityChanges, Container, Driver, Exec, RawExec, capability};
use serde_json::{Map, Value};

use super::Report;
use crate::suggest::{did_you_mean, quoted};
use settings::Settings;

/// Up to the kernel's greatest.
const OOM_SCORE_ADJ: RangeInclusive<u16> = 0..=1000;

/// The kernel's `PID_MAX_LIMIT`, above which it refuses a `pids.max`.
const MAX_PIDS: u32 = 4 * 1024 * 1024;

pub(super) fn driver(name: &str, config: Map<String, Value>, report: &mut Report) -> Driver {
    let read: fn(&mut Settings<'_>) -> Driver = match name {
        RawExec::NAME => |config| Driver::RawExec(program::raw_exec(config)),
        Exec::NAME => |config| Driver::Exec(program::exec(config)),
        Container::DOCKER => |config| Driver::Docker(Box::new(container::container(config))),
        Container::PODMAN => |config| Driver::Podman(Box::new(container::container(config))),
        "" => {
            report.problem("driver is missing");
            return Driver::RawExec(RawExec::default());
        }
        _ => {
            report.rule_out(format_args!("driver {}", quoted(name)), true, &instead_of(name));
            return Driver::RawExec(RawExec::default());
        }
    };
    report.within("config", |report| Settings::read(name, config, report, read))
}

fn instead_of(driver: &str) -> String {
    match driver {
        "java" => "run the java command with the exec or docker driver".into(),
        "qemu" => "run the qemu command with the raw_exec driver".into(),
        _ => {
            let (known, hint) = (Driver::NAMES.join(", "), did_you_mean(driver, Driver::NAMES));
            format!("the drivers are {known}{hint}")
        }
    }
}

fn work_dir(config: &mut Settings<'_>, key: &'static str) -> Option<String> {
    let path = config.text(key)?;
    // What a reference comes to is known only on the node.
    let may_be_absolute = path.starts_with('/') || path.starts_with("${");
    config.report.require(may_be_absolute, format_args!("{key} must be an absolute path"));
    Some(path)
}

fn pids_limit(config: &mut Settings<'_>) -> Option<u32> {
    config.number("pids_limit", 0..=MAX_PIDS).filter(|limit| *limit != 0)
}

fn capabilities(config: &mut Settings<'_>) -> CapabilityChanges {
    let [add, drop] = ["cap_add", "cap_drop"].map(|key| {
        let names = config.texts(key);
        for name in names.iter().filter(|name| capability::named(name).is_none()) {
            let (name, hint) = (quoted(name), did_you_mean(name, capability::ALL));
            config.report.problem(format_args!("{key}: {name} is not a capability{hint}"));
        }
        names
    });
    CapabilityChanges { add, drop }
}
