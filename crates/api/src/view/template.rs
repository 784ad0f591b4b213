//! A `template` block, as it is read back.

use model::{ChangeMode, Quiet, TemplateText};

use crate::duration::nanoseconds;
use crate::job::{ChangeScript, Template, WaitConfig};

pub(crate) fn template(template: &model::Template) -> Template {
    let (data, source) = match &template.text {
        TemplateText::Data(data) => (data.as_str(), ""),
        TemplateText::Source(source) => ("", source.as_str()),
    };
    let (mode, signal, change_script) = match &template.on_change {
        ChangeMode::Noop => ("noop", "", None),
        ChangeMode::Restart => ("restart", "", None),
        ChangeMode::Signal(signal) => ("signal", signal.name(), None),
        ChangeMode::Script(it) => ("script", "", Some(script(it))),
    };
    let Quiet { min, max } = template.wait;
    Template {
        source_path: Some(source.into()),
        dest_path: Some(template.destination.clone()),
        embedded_tmpl: Some(data.into()),
        change_mode: Some(mode.into()),
        change_script,
        change_signal: Some(signal.into()),
        once: Some(template.once),
        splay: Some(nanoseconds(template.splay)),
        perms: Some(format!("{:04o}", template.mode)),
        uid: template.uid.map(i64::from),
        gid: template.gid.map(i64::from),
        left_delim: Some(template.left_delimiter.clone()),
        right_delim: Some(template.right_delimiter.clone()),
        envvars: Some(template.is_env),
        vault_grace: Some(0),
        wait: min
            .or(max)
            .map(|_| WaitConfig { min: min.map(nanoseconds), max: max.map(nanoseconds) }),
        err_missing_key: Some(template.error_on_missing_key),
    }
}

fn script(script: &model::ChangeScript) -> ChangeScript {
    ChangeScript {
        command: Some(script.command.clone()),
        args: script.args.clone(),
        timeout: Some(nanoseconds(script.timeout)),
        fail_on_error: Some(script.fail_on_error),
    }
}
