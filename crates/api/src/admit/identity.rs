//! A task's `identity` blocks.

use std::path::Path;
use std::time::Duration;

use model::{ChangeMode, Identity, TaskPath};

use super::Report;
use crate::job::WorkloadIdentity;
use crate::suggest::quoted;

const MAX_IDENTITIES: usize = 32;
const MAX_NAME_BYTES: usize = 128;
/// A token has to fit in a header, and in a variable of the environment.
const MAX_AUDIENCE_BYTES: usize = 4 << 10;
/// A token's times are whole seconds, and it is renewed when half of this is left.
const MIN_TTL: Duration = Duration::from_secs(4);

/// The default identity comes first, and is left out if it is as every task has it.
pub(super) fn identities(
    task: &str,
    blocks: (Option<WorkloadIdentity>, Vec<WorkloadIdentity>),
    report: &mut Report,
) -> Vec<Identity> {
    let admit = |mut block: WorkloadIdentity| {
        if block.name.is_empty() {
            block.name = Identity::DEFAULT_NAME.to_owned();
        }
        let place = format!("identity {}", quoted(&block.name));
        report.within(place, |report| identity(task, block, report))
    };
    let mut all: Vec<_> = blocks.0.into_iter().chain(blocks.1).map(admit).collect();
    report.require(
        all.len() <= MAX_IDENTITIES,
        format_args!("it has more than {MAX_IDENTITIES} identity blocks"),
    );
    report.distinct("identity", all.iter().map(|it| it.name.as_str()));
    let files: Vec<_> = all.iter().filter_map(Identity::file).collect();
    report.distinct("an identity's file", files.iter().map(String::as_str));
    all.retain(|it| *it != Identity::default());
    all.sort_by_key(|it| !it.is_default());
    all
}

fn identity(task: &str, block: WorkloadIdentity, report: &mut Report) -> Identity {
    #[rustfmt::skip]
    let WorkloadIdentity {
        name, mut audience, change_mode, change_signal, env, file, filepath, service_name, ttl,
    } = block;
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    report.require(
        name.len() <= MAX_NAME_BYTES && name.chars().all(is_allowed),
        format_args!("name must be at most {MAX_NAME_BYTES} letters, digits, \"-\" or \"_\""),
    );
    report.require(service_name.is_empty(), "service_name is not for a task's identity");
    report.require(
        audience.iter().map(|it| it.len() + 1).sum::<usize>() <= MAX_AUDIENCE_BYTES,
        format_args!("aud is longer than {MAX_AUDIENCE_BYTES} bytes"),
    );
    report.require(!audience.iter().any(String::is_empty), "aud cannot hold an empty string");
    if name == Identity::DEFAULT_NAME && audience.is_empty() {
        audience = Identity::default().audience;
    }
    let identity = Identity {
        name,
        audience,
        in_env: env,
        in_file: file,
        filepath: Some(filepath).filter(|path| !path.is_empty()),
        ttl: Some(report.duration("ttl", Some(ttl))).filter(|ttl| !ttl.is_zero()),
        on_renewal: on_renewal(&change_mode, &change_signal, report),
    };
    check_file(task, &identity, report);
    check_lifetime(&identity, report);
    identity
}

fn on_renewal(mode: &str, signal: &str, report: &mut Report) -> ChangeMode {
    report.require(
        (mode == "signal") != signal.is_empty(),
        r#"change_signal and change_mode = "signal" go together"#,
    );
    match (mode, signal.parse()) {
        ("restart", _) => return ChangeMode::Restart,
        ("signal", Ok(signal)) => return ChangeMode::Signal(signal),
        ("signal", Err(unknown)) => {
            report.require(signal.is_empty(), format_args!("change_signal: {unknown}"));
        }
        ("" | "noop", _) => {}
        _ => report.problem(format_args!(
            "change_mode must be one of noop, restart, signal, not {}",
            quoted(mode)
        )),
    }
    ChangeMode::Noop
}

fn check_file(task: &str, identity: &Identity, report: &mut Report) {
    let Some(path) = &identity.filepath else { return };
    report.no_nul("filepath", path);
    report.require(identity.in_file, "filepath needs file = true");
    let place = TaskPath::resolve(task, Path::new(path));
    report.require(
        matches!(place, Some(TaskPath::Own(rest)) if rest.file_name().is_some()),
        "filepath must name a file in the task's own directory",
    );
}

fn check_lifetime(identity: &Identity, report: &mut Report) {
    match identity.ttl {
        Some(_) if identity.is_default() => {
            report.problem("the default identity cannot have a ttl")
        }
        Some(ttl) if ttl < MIN_TTL => {
            report.problem(format_args!("ttl must be at least {MIN_TTL:?}"))
        }
        Some(_) if identity.in_env && identity.on_renewal != ChangeMode::Restart => {
            report.warn(r#"its token in the environment expires, unless change_mode is "restart""#);
        }
        None if !identity.is_default() => report.warn("with no ttl, its token never expires"),
        _ => {}
    }
    if identity.audience.is_empty() {
        report.warn("with no aud, its token is good for any audience");
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::view;

    const SECOND: i64 = 1_000_000_000;

    fn admitted(blocks: Value) -> Result<Vec<Identity>, String> {
        let mut report = Report::default();
        let all = identities("t", (None, serde_json::from_value(blocks).unwrap()), &mut report);
        report.finish().map(|_| all).map_err(|invalid| invalid.to_string())
    }

    #[test]
    fn identities_read_back_as_they_were_admitted() {
        let named = json!({
            "Name": "x-y", "Audience": ["a", "b"], "TTL": 60 * SECOND, "Env": true, "File": true,
            "ChangeMode": "signal", "ChangeSignal": "SIGHUP",
        });
        let all = admitted(json!([named, {"File": true, "Filepath": "local/jwt"}])).unwrap();
        // Nomad uses these names.
        let places = all.iter().flat_map(|it| [it.variable(), it.file()]).flatten();
        assert_eq!(
            Vec::from_iter(places),
            ["local/jwt", "NOMAD_TOKEN_x-y", "secrets/nomad_x-y.jwt"]
        );
        assert_eq!(identities("t", view::identities(&all), &mut Report::default()), all);
        assert_eq!(admitted(json!([{}])), Ok(Vec::new()));
    }

    #[test]
    fn a_mistake_is_named() {
        for (blocks, expected) in [
            // Nomad refuses these three too.
            (json!([{"TTL": 60 * SECOND}]), "default identity cannot have a ttl"),
            (json!([{"Name": "a b"}]), "identity \"a b\": name must be"),
            (json!([{"Filepath": "local/x"}]), "needs file = true"),
            (json!([{}, {"Name": "default"}]), "more than once"),
            (json!([{"File": true, "Filepath": "../alloc/x"}]), "task's own directory"),
            (json!([{"Name": "a", "TTL": SECOND}]), "at least 4s"),
            (json!([{"ChangeMode": "signal"}]), "go together"),
            (json!([{"ChangeMode": "signal", "ChangeSignal": "SIGNO"}]), "not a signal"),
            (json!([{"ChangeMode": "script"}]), "must be one of"),
        ] {
            let problems = admitted(blocks).unwrap_err();
            assert!(problems.contains(expected), "{problems}");
        }
    }
}
