//! The `template` blocks of a task.

use std::path::Path;

use model::{ChangeMode, Quiet, Signal, TaskPath, TemplateText};
use template::Delimiters;

use super::Report;
use crate::job::{ChangeScript, Template, WaitConfig};
use crate::suggest::quoted;

/// Each has a place in its allocation's record on the node.
const MAX_TEMPLATES: usize = 256;
/// With the bits for setuid, setgid and stickiness.
const MAX_MODE: u32 = 0o7777;
/// A file that is setuid root would lift a task above the user that its node allows.
const KEPT_BITS: u32 = 0o777;
const DEFAULT_MODE: u32 = 0o644;

pub(super) fn templates(
    blocks: Vec<Template>,
    task: &str,
    report: &mut Report,
) -> Vec<model::Template> {
    report.require(
        blocks.len() <= MAX_TEMPLATES,
        format_args!("a task can have at most {MAX_TEMPLATES} templates"),
    );
    let admit = |block: Template| {
        let place = format!("template {}", quoted(block.dest_path.as_deref().unwrap_or_default()));
        report.within(place, |report| fields(block, task, report))
    };
    let templates: Vec<_> = blocks.into_iter().map(admit).collect();
    report.distinct("template", templates.iter().map(|it| it.destination.as_str()));
    templates
}

fn fields(block: Template, task: &str, report: &mut Report) -> model::Template {
    #[rustfmt::skip]
    let Template {
        source_path, dest_path, embedded_tmpl, change_mode, change_script, change_signal, once, splay,
        perms, uid, gid, left_delim, right_delim, envvars, vault_grace, wait, err_missing_key,
    } = block;
    if vault_grace.is_some_and(|grace| grace != 0) {
        report.warn("vault_grace has no effect, as in Nomad; remove it");
    }
    let destination = dest_path.unwrap_or_default();
    report.require(!destination.is_empty(), "destination is missing");
    path("destination", &destination, task, report);
    let template = model::Template {
        text: text(
            embedded_tmpl.unwrap_or_default(),
            source_path.unwrap_or_default(),
            task,
            report,
        ),
        destination,
        on_change: on_change(change_mode, change_signal, change_script, report),
        splay: report.duration("splay", splay),
        is_env: envvars == Some(true),
        once: once == Some(true),
        mode: mode(&perms.unwrap_or_default(), report),
        uid: id("uid", uid, report),
        gid: id("gid", gid, report),
        left_delimiter: left_delim.unwrap_or_default(),
        right_delimiter: right_delim.unwrap_or_default(),
        wait: report.within("wait", |report| quiet(wait.unwrap_or_default(), report)),
        error_on_missing_key: err_missing_key == Some(true),
    };
    report.require(
        !(template.is_env && matches!(template.on_change, ChangeMode::Signal(_))),
        r#"env cannot go with change_mode "signal", as no signal changes a task's environment"#,
    );
    warn_of_syntax(&template, report);
    template
}

fn text(data: String, source: String, task: &str, report: &mut Report) -> TemplateText {
    report.require(data.is_empty() != source.is_empty(), "it needs data or source, and not both");
    path("source", &source, task, report);
    if source.is_empty() { TemplateText::Data(data) } else { TemplateText::Source(source) }
}

/// A node judges it again, once its references are resolved.
fn path(field: &str, path: &str, task: &str, report: &mut Report) {
    report.no_nul(field, path);
    let stand_in = [("${NOMAD_TASK_DIR}", "local"), ("${NOMAD_SECRETS_DIR}", "secrets")];
    let path = stand_in.iter().fold(path.to_owned(), |path, (from, to)| path.replace(from, to));
    report.require(
        super::literal(&path).is_none_or(|path| TaskPath::resolve(task, Path::new(path)).is_some()),
        format_args!("{field} must be inside the task's directory or ../alloc"),
    );
}

/// As in Nomad, the settings of the modes that are not chosen are passed over.
fn on_change(
    mode: Option<String>,
    signal: Option<String>,
    script: Option<ChangeScript>,
    report: &mut Report,
) -> ChangeMode {
    let modes = ["noop", "restart", "signal", "script"].map(|name| (name, name));
    let chosen = report.choice("change_mode", mode.as_deref().unwrap_or_default(), &modes);
    let signal = signal.unwrap_or_default();
    for (field, is_given, mode) in [
        ("change_signal", !signal.is_empty(), "signal"),
        ("change_script", script.is_some(), "script"),
    ] {
        if is_given && chosen != Some(mode) {
            report.warn(format_args!("{field} has no effect unless change_mode is {mode:?}"));
        }
    }
    match chosen {
        Some("restart") => ChangeMode::Restart,
        Some("signal") => {
            let parsed = signal.to_uppercase().parse::<Signal>();
            report.require(
                parsed.is_ok(),
                format_args!(
                    "change_signal {} is not a signal; use a name such as SIGHUP",
                    quoted(&signal)
                ),
            );
            parsed.map_or(ChangeMode::Noop, ChangeMode::Signal)
        }
        Some("script") => {
            ChangeMode::Script(report.within("change_script", |report| {
                change_script(script.unwrap_or_default(), report)
            }))
        }
        _ => ChangeMode::Noop,
    }
}

fn change_script(block: ChangeScript, report: &mut Report) -> model::ChangeScript {
    let ChangeScript { command, args, timeout, fail_on_error } = block;
    let command = command.unwrap_or_default();
    report.require(!command.is_empty(), "command is missing");
    report.no_nul("command", &command);
    args.iter().for_each(|arg| report.no_nul("args", arg));
    let timeout = report.duration("timeout", timeout);
    model::ChangeScript { command, args, timeout, fail_on_error: fail_on_error == Some(true) }
}

fn mode(perms: &str, report: &mut Report) -> u32 {
    let mode = u32::from_str_radix(perms, 8).ok().filter(|mode| *mode <= MAX_MODE);
    report.require(
        mode.is_some() || perms.is_empty(),
        format_args!(r#"perms must be in octal, as "644" is, not {}"#, quoted(perms)),
    );
    if mode.is_some_and(|mode| mode > KEPT_BITS) {
        report.warn("perms: the setuid, setgid and sticky bits are dropped");
    }
    mode.unwrap_or(DEFAULT_MODE) & KEPT_BITS
}

/// A negative one is the agent's own.
fn id(field: &str, id: Option<i64>, report: &mut Report) -> Option<u32> {
    id.filter(|id| *id >= 0).map(|id| report.number(field, Some(id), 0..=u32::MAX - 1))
}

fn quiet(WaitConfig { min, max }: WaitConfig, report: &mut Report) -> Quiet {
    let min = min.map(|min| report.duration("min", Some(min)));
    let max = max.map(|max| report.duration("max", Some(max)));
    report.require(max.is_none() || min <= max, "min cannot be above max");
    Quiet { min, max }
}

/// Nomad admits any text, so this is no refusal.
fn warn_of_syntax(block: &model::Template, report: &mut Report) {
    let delimiters = Delimiters { left: &block.left_delimiter, right: &block.right_delimiter };
    if let TemplateText::Data(text) = &block.text
        && let Err(error) = template::Template::parse(text, delimiters)
    {
        report.warn(format_args!("it will fail its task: {error}"));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::tests::{in_task, refused};
    use super::*;
    use crate::samples::admitted;

    fn with(fields: Value) -> Value {
        let mut block = json!({"DestPath": "a", "EmbeddedTmpl": "x"});
        block.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        in_task(json!({"Templates": [block]}))
    }

    fn admit(fields: Value) -> (model::Template, String) {
        let mut admitted = admitted(&with(fields)).unwrap();
        (admitted.spec.groups[0].tasks[0].templates.remove(0), admitted.warnings.concat())
    }

    #[test]
    fn what_nomad_lets_pass_is_admitted() {
        let signal = |name: &str| ChangeMode::Signal(name.parse().unwrap());
        assert_eq!(admit(json!({"ChangeMode": "signal"})).0.on_change, signal("SIGHUP"));
        let lower_case = json!({"ChangeMode": "signal", "ChangeSignal": "sigusr1"});
        assert_eq!(admit(lower_case).0.on_change, signal("SIGUSR1"));
        let (plain, warnings) = admit(json!({"Perms": "", "Uid": -1, "Wait": {"Min": 5_000_000}}));
        assert_eq!((plain.mode, plain.uid, plain.wait.max, &*warnings), (0o644, None, None, ""));
        assert_eq!(admit(json!({"Perms": "4755"})).0.mode, 0o755);
        for (fields, warning) in [
            (json!({"EmbeddedTmpl": "{{ nope }}"}), "it will fail its task: line 1"),
            (json!({"ChangeSignal": "SIGHUP"}), "change_signal has no effect"),
            (json!({"ChangeScript": {"Command": "a"}}), "change_script has no effect"),
            (json!({"Perms": "4755"}), "bits are dropped"),
            (json!({"VaultGrace": 15}), "vault_grace has no effect"),
        ] {
            assert!(admit(fields).1.contains(warning), "{warning}");
        }
    }

    #[test]
    fn what_nomad_refuses_is_refused_and_so_is_a_path_into_another_task() {
        refused(
            with,
            "group \"g\": task \"t\": template ",
            json!([
                [{"EmbeddedTmpl": ""}, "it needs data or source"],
                [{"SourcePath": "b"}, "and not both"],
                [{"DestPath": ""}, "destination is missing"],
                [{"DestPath": "/../../a"}, "destination must be inside"],
                [{"DestPath": "${NOMAD_TASK_DIR}/../../other/a"}, "destination must be inside"],
                [{"ChangeMode": ""}, "change_mode must be one of"],
                [{"ChangeMode": "script"}, "command is missing"],
                [{"ChangeMode": "signal", "ChangeSignal": "x"}, "is not a signal"],
                [{"ChangeMode": "signal", "Envvars": true}, "env cannot go with"],
                [{"Perms": "17777"}, "perms must be in octal"],
                [{"Wait": {"Min": 5, "Max": 1}}, "min cannot be above max"],
            ]),
        );
        let twice = json!({"DestPath": "a", "EmbeddedTmpl": "x"});
        refused(in_task, "", json!([[{"Templates": [twice, twice]}, "more than once"]]));
    }

    #[test]
    fn a_template_read_back_is_admitted_unchanged() {
        for fields in [
            json!({"ChangeMode": "signal", "Uid": 7, "Gid": 8, "Perms": "600", "Wait": {"Max": 0}}),
            json!({"ChangeMode": "script", "ChangeScript": {"Command": "a", "Args": ["b"]}}),
            json!({"EmbeddedTmpl": "", "SourcePath": "b", "Once": true, "Envvars": true}),
        ] {
            let (first, _) = admit(fields);
            assert_eq!(
                admit(json!(crate::view::template::template(&first))),
                (first, String::new())
            );
        }
    }
}
