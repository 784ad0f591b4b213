//! Values for a job's variables, from a file and from a flag.

#![cfg_attr(fuzzing, no_main)]

use fuzz::hcl::shown;
use fuzz::seeds::Seeds;
use jobspec::{Options, Source};

fuzz::target!(seeds, check);

const JOB: &str = r#"
variable "any" { default = null }
variable "sets" {
  type    = set(set(string))
  default = []
}
variable "maps" {
  type    = map(object({ a = number, b = tuple([bool, list(any)]) }))
  default = {}
}
job "j" {
  meta { all = jsonencode(var) }
}"#;

fn seeds() -> Seeds {
    let seeds = [
        "any = { a = <<-EOF\n  text\n  EOF\n}\nsets = [[1, true], [\"a\"]]",
        r#"{"any": [null, 1.5e3], "maps": {"k": {"a": "1", "b": ["true", [{"c": 1}, {}]]}}}"#,
        "[[for a in [1, 2] : \"${a}\"], []]",
        "{ k = { a = 1 + 2, b = [false, [[1], [\"a\", 2]]] } }",
    ];
    seeds.map(Vec::from).into()
}

/// A value is taken or refused, and no error holds a control character.
fn check(input: &[u8]) {
    let read = |options| drop(jobspec::parse_job(Source::new("job", JOB), &options).map_err(shown));
    read(Options { var_files: vec![Source::new("file", input)], ..Options::default() });
    let Ok(text) = str::from_utf8(input) else { return };
    for name in ["any", "sets", "maps"] {
        read(Options { vars: vec![(name.into(), text.into())], ..Options::default() });
    }
}
