//! The `template` block of `client`.

use jobspec::Diagnostics;
use jobspec::hcl1::Body;
use model::Quiet;

use super::reading::{Unhonoured, set};

/// No template can call the first two, and the third is bounded, which is all that denying it is for.
const HARMLESS_TO_DENY: [&str; 3] = ["plugin", "writeToFile", "executeTemplate"];

const OF_POLLING: [&str; 5] =
    ["block_query_wait", "consul_retry", "max_stale", "nomad_retry", "vault_retry"];

pub(super) fn read(
    client: &mut Body,
    config: &mut node::TemplatesConfig,
    unhonoured: &mut Unhonoured,
) -> Result<(), Diagnostics> {
    let Some(mut body) = client.block("template")? else { return Ok(()) };
    read_quiet(&mut body, "wait", &mut config.wait)?;
    read_quiet(&mut body, "wait_bounds", &mut config.wait_bounds)?;
    for key in ["function_denylist", "function_blacklist"] {
        let denied = body.list(key)?.unwrap_or_default();
        if let Some(name) = denied.iter().find(|name| !HARMLESS_TO_DENY.contains(&name.as_str())) {
            unhonoured.refuse_with(body.error(key, format_args!("{name:?} cannot be denied")));
        }
    }
    if body.bool("disable_file_sandbox")? == Some(true) {
        let reason = "a template never reads outside its task's directory";
        unhonoured.ignore_path(body.path_of("disable_file_sandbox"), reason);
    }
    unhonoured.ignore(&mut body, &OF_POLLING, "the leader tells a node of each change");
    body.finish()
}

fn read_quiet(template: &mut Body, key: &str, quiet: &mut Quiet) -> Result<(), Diagnostics> {
    let Some(mut body) = template.block(key)? else { return Ok(()) };
    set(&mut quiet.min, body.duration("min")?);
    set(&mut quiet.max, body.duration("max")?);
    if quiet.max.is_some() && quiet.min > quiet.max {
        return Err(body.error("min", "it cannot be above max").into());
    }
    body.finish()
}

#[cfg(test)]
mod tests {
    use super::super::tests::{BOTH, load, node};

    #[test]
    fn waits_are_honoured_and_a_function_that_exists_cannot_be_denied() {
        let usual = r#"client { template {
            function_denylist = ["plugin", "writeToFile"]
            disable_file_sandbox = true
            max_stale = "5s"
            wait { min = "1s" }
            wait_bounds { max = "9s" }
        } }"#;
        let config = node(&[usual]).templates;
        let seconds = [config.wait.min, config.wait_bounds.max].map(|it| it.unwrap().as_secs());
        assert_eq!(seconds, [1, 9]);
        let denying = r#"client { template { function_denylist = ["file"] } }"#;
        assert!(load(&[BOTH, denying], &[]).unwrap_err().contains(r#""file" cannot be denied"#));
    }
}
