//! A `check` block, with its `check_restart`.

use std::mem::take;
use std::time::Duration;

use model::{
    AddressMode, Check, CheckKind, CheckTls, Health, HttpCheck, OnUpdate, TaskName, Thresholds,
};

use super::{named_task, on_update_of};
use crate::admit::{Report, known_or};
use crate::job::{CheckRestart, Nanoseconds, ServiceCheck};
use crate::suggest::quoted;

/// Nomad's minimum, of both an interval and a timeout.
const SHORTEST: Duration = Duration::from_secs(1);

pub(super) fn place(name: &str) -> String {
    format!("check {}", quoted(name))
}

pub(super) fn check(block: ServiceCheck, owner: Option<&TaskName>, report: &mut Report) -> Check {
    report.within(place(&block.name), |report| fields(block, owner, report))
}

fn fields(mut block: ServiceCheck, owner: Option<&TaskName>, report: &mut Report) -> Check {
    let kind = take_kind(&mut block, report);
    let thresholds = take_thresholds(&mut block, &kind, report);
    #[rustfmt::skip]
    let ServiceCheck {
        name, r#type, port_label, address_mode, interval, timeout, initial_status, notes,
        check_restart, task_name, on_update, expose, advertise,
        // What is left of these is of no use to a check of its type.
        command, args, path, protocol, header, method, body, grpc_service, grpc_use_tls,
        tls_server_name, tls_skip_verify, success_before_passing, failures_before_critical,
        failures_before_warning,
    } = block;
    report.refuse(&[("expose", expose), ("advertise", !advertise.is_empty())]);
    let left_over = [
        ("command", !command.is_empty()),
        ("args", !args.is_empty()),
        ("path", !path.is_empty()),
        ("protocol", !protocol.is_empty()),
        ("header", !header.is_empty()),
        ("method", !method.is_empty()),
        ("body", !body.is_empty()),
        ("grpc_service", !grpc_service.is_empty()),
        ("grpc_use_tls", grpc_use_tls),
        ("tls_server_name", !tls_server_name.is_empty()),
        ("tls_skip_verify", tls_skip_verify),
        ("success_before_passing", success_before_passing != 0),
        ("failures_before_warning", failures_before_warning != 0),
        ("failures_before_critical", failures_before_critical != 0),
    ];
    for (field, _) in left_over.iter().filter(|(_, is_given)| *is_given) {
        report.warn(format_args!("{field} has no effect on this {} check", quoted(&r#type)));
    }
    let modes = AddressMode::ALL.map(|mode| (mode.name(), mode));
    let healths = [Health::Passing, Health::Warning, Health::Critical].map(|it| (it.name(), it));
    let on_update = on_update_of(&on_update, report);
    Check {
        name,
        kind,
        port: port_label,
        address_mode: choice_if_any("address_mode", &address_mode, &modes, report),
        task: named_task(task_name, owner, report),
        interval: period("interval", interval, report),
        timeout: period("timeout", timeout, report),
        initial: choice_if_any("initial_status", &initial_status, &healths, report)
            .unwrap_or_default(),
        thresholds,
        on_update,
        restart: check_restart
            .map(|it| report.within("check_restart", |to| restart(it, on_update, to))),
        notes,
    }
}

fn choice_if_any<T: Copy>(
    field: &str,
    word: &str,
    known: &[(&str, T)],
    report: &mut Report,
) -> Option<T> {
    if word.is_empty() { None } else { report.choice(field, word, known) }
}

fn period(field: &str, value: Nanoseconds, report: &mut Report) -> Duration {
    let period = Duration::from_nanos(value.try_into().unwrap_or(0));
    report
        .require(period >= SHORTEST, format_args!("{field} must be set, to at least {SHORTEST:?}"));
    period
}

/// Takes the fields that its type has a use for out of `block`.
fn take_kind(block: &mut ServiceCheck, report: &mut Report) -> CheckKind {
    type Take = fn(&mut ServiceCheck, &mut Report) -> CheckKind;
    let kinds: [(&str, Take); 4] =
        [("http", http), ("tcp", |_, _| CheckKind::Tcp), ("grpc", grpc), ("script", script)];
    let chosen = report.choice("type", &block.r#type.to_ascii_lowercase(), &kinds);
    chosen.map(|take| take(block, report)).unwrap_or_default()
}

fn http(block: &mut ServiceCheck, report: &mut Report) -> CheckKind {
    let protocol = take(&mut block.protocol).to_ascii_lowercase();
    let is_secure =
        choice_if_any("protocol", &protocol, &[("http", false), ("https", true)], report);
    let check = HttpCheck {
        path: take(&mut block.path),
        method: take(&mut block.method),
        headers: take(&mut block.header),
        body: take(&mut block.body),
        tls: (is_secure == Some(true)).then(|| tls(block)),
    };
    report.require(!check.path.is_empty(), "path is missing");
    let first_part = check.path.split(['/', '?']).next().unwrap_or_default();
    report.require(!first_part.ends_with(':'), "path cannot be a whole URL");
    let method = known_or(&check.method, "GET");
    report.require(method.is_empty() || is_token(method), "method is not valid in HTTP");
    for (name, values) in &check.headers {
        // A value may be a secret, so it is not shown.
        let is_text = |value: &String| !value.contains(|c: char| c.is_ascii_control() && c != '\t');
        report.require(
            is_token(known_or(name, "Name")) && values.iter().all(is_text),
            format_args!("header {} has a name or a value that is not valid in HTTP", quoted(name)),
        );
    }
    CheckKind::Http(check)
}

fn is_token(text: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
}

fn grpc(block: &mut ServiceCheck, _: &mut Report) -> CheckKind {
    let tls = take(&mut block.grpc_use_tls).then(|| tls(block));
    CheckKind::Grpc { service: take(&mut block.grpc_service), tls }
}

fn tls(block: &mut ServiceCheck) -> CheckTls {
    CheckTls {
        server_name: take(&mut block.tls_server_name),
        skip_verify: take(&mut block.tls_skip_verify),
    }
}

fn script(block: &mut ServiceCheck, report: &mut Report) -> CheckKind {
    report.require(!block.command.is_empty(), "command is missing");
    report.no_nul("command", &block.command);
    block.args.iter().for_each(|arg| report.no_nul("args", arg));
    CheckKind::Script { command: take(&mut block.command), args: take(&mut block.args) }
}

/// As in Nomad, a script has none: its exit code says how it is.
fn take_thresholds(block: &mut ServiceCheck, kind: &CheckKind, report: &mut Report) -> Thresholds {
    if matches!(kind, CheckKind::Script { .. }) {
        return Thresholds::default();
    }
    let mut count = |field, given: &mut i64| report.number(field, Some(take(given)), 0..=u32::MAX);
    Thresholds {
        success_before_passing: count("success_before_passing", &mut block.success_before_passing),
        failures_before_warning: count(
            "failures_before_warning",
            &mut block.failures_before_warning,
        ),
        failures_before_critical: count(
            "failures_before_critical",
            &mut block.failures_before_critical,
        ),
    }
}

fn restart(block: CheckRestart, on_update: OnUpdate, report: &mut Report) -> model::CheckRestart {
    let CheckRestart { limit, grace, ignore_warnings } = block;
    let limit = report.number("limit", Some(limit), 0..=u32::MAX);
    match on_update {
        OnUpdate::Ignore if limit > 0 => report.problem(r#"cannot go with on_update "ignore""#),
        OnUpdate::IgnoreWarnings if limit > 0 && !ignore_warnings => {
            report.problem(r#"needs ignore_warnings to go with on_update "ignore_warnings""#);
        }
        _ => {}
    }
    model::CheckRestart { limit, grace: report.duration("grace", grace), ignore_warnings }
}
