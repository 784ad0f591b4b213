//! Every block of HCL in the manual is read by the parser that it is meant for.

use jobspec::Source;
use testkit::isolated;

use super::pages::{Page, assert_no_faults};
use crate::harness::*;

fn tentpeg_accepts(command: &str, text: &str) -> Result<(), String> {
    write_file("snippet.hcl", text);
    let arguments = Vec::from_iter(command.split(' ').chain(["snippet.hcl"]));
    let outcome = Program::tentpeg().run(&arguments);
    if outcome.status.success() { Ok(()) } else { Err(outcome.stdout + &outcome.stderr) }
}

/// A part of a job need not make sense alone, so it is only parsed.
fn parse_within(blocks: &[&str], code: &str) -> Result<(), String> {
    let wrap = |inner: String, block: &&str| format!("{block} \"outer\" {{\n{inner}}}\n");
    tentpeg_accepts("job run -output", &blocks.iter().rev().fold(code.to_owned(), wrap))
}

fn parsed<T>(result: Result<T, jobspec::Diagnostics>) -> Result<(), String> {
    result.map(drop).map_err(|faults| faults.to_string())
}

/// Its first word says what a snippet is.
fn check(code: &str) -> Result<(), String> {
    let first_line = code.lines().find(|line| !line.starts_with('#')).unwrap();
    let source = Source::new("snippet.hcl", code);
    match first_line.split(' ').next().unwrap() {
        "job" | "variable" if code.contains("# ...") => parse_within(&[], code),
        "job" | "variable" => tentpeg_accepts("job validate", code),
        "group" | "constraint" | "update" => parse_within(&["job"], code),
        "task" | "volume" | "network" | "service" | "restart" | "ephemeral_disk" | "disconnect" => {
            parse_within(&["job", "group"], code)
        }
        "config" | "artifact" | "template" | "identity" | "volume_mount" | "resources" => {
            parse_within(&["job", "group", "task"], code)
        }
        "namespace" => parsed(jobspec::parse_policy(source)),
        "profile" => parsed(jobspec::parse_profiles(&source, |_| None)),
        "type" => parsed(jobspec::parse_volume(&source)),
        _ => tentpeg_accepts("config validate agent.hcl", code),
    }
}

#[test]
fn every_snippet_parses() {
    isolated(|| {
        write_file("agent.hcl", "data_dir = \"/var/lib/tentpeg\"\nserver { enabled = true }\n");
        let mut faults = Vec::new();
        for page in Page::all() {
            let snippets = page.blocks().filter(|block| block.language == "hcl");
            let wrong = snippets.filter_map(|block| check(block.code).err());
            faults.extend(wrong.map(|fault| format!("{}: {fault}", page.path.display())));
        }
        assert_no_faults(&faults);
    });
}
