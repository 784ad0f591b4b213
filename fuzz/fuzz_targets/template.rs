//! Templates, parsed and rendered.

#![cfg_attr(fuzzing, no_main)]

use std::io;
use std::sync::LazyLock;

use fuzz::cluster::{self, SECRET};
use fuzz::seeds::{self, Seeds};
use model::Timestamp;
use model::inquiry::{Finding, Inquiry};
use template::{Delimiters, Error, HostAddress, Limits, Outcome, Template, World};

fuzz::target!(seeds, check);

/// Small, so that a template that runs away costs little, and unpaid work stands out.
const LIMITS: Limits = Limits {
    output_bytes: 20_000,
    memory_bytes: 1 << 20,
    steps: 20_000,
    depth: 150,
    inquiries: 20,
};

static ROUND_TRIPS: LazyLock<Template> = LazyLock::new(|| {
    let text = r#"{{$v := sprig_dict . (sprig_list .)}}{{$json := toJSON $v -}}
        {{eq $json ($json | parseJSON | toJSON)}} {{eq $json ($v | toYAML | printf "%s\n" | parseYAML | toJSON)}}"#;
    Template::parse(text, Delimiters::default()).expect("the template is valid")
});

/// YAML takes no key of over 1,024 characters on one line, and escapes take up to six each.
const MAX_KEY_BYTES: usize = 160;

fn seeds() -> Seeds {
    let own_delimiters = b"#!<a a>\n<a if 1 -a> <a- print `a>` a><a end a>".to_vec();
    [seeds::literals("crates/template/tests/render", "{{"), vec![own_delimiters]].concat()
}

/// A rendering keeps within its limits, and tells no secret unless it succeeds. As a string, the
/// input comes back from JSON and from YAML.
fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let outcome = match Template::parse(text, delimiters(text)) {
        Ok(template) => template.render(&mut Task, LIMITS).outcome,
        Err(error) => Outcome::Failed(error),
    };
    let complaint = match outcome {
        Outcome::Rendered(output) => {
            assert!(output.len() <= LIMITS.output_bytes);
            String::new()
        }
        Outcome::Waiting(wait) => wait.reason,
        Outcome::Failed(Error { line, column, message }) => {
            let line = text.split('\n').nth(line - 1).expect("the line exists");
            assert!((1..=line.chars().count() + 1).contains(&column), "{column}: {message}");
            message
        }
    };
    assert!(!complaint.contains(SECRET) || text.contains(&SECRET[..4]), "{complaint}");
    if text.len() <= MAX_KEY_BYTES {
        let trips = ROUND_TRIPS.apply(&text.into(), LIMITS).map(String::from_utf8);
        assert_eq!(trips, Ok(Ok("true true".into())), "through JSON, and YAML");
    }
}

/// A text that starts with `#!LEFT RIGHT` names its own.
fn delimiters(text: &str) -> Delimiters<'_> {
    let named = text.lines().next().and_then(|line| line.strip_prefix("#!")?.split_once(' '));
    named.map(|(left, right)| Delimiters { left, right }).unwrap_or_default()
}

struct Task;

impl World for Task {
    fn env(&self, name: &str) -> Option<String> {
        (name == "PASSWORD").then(|| SECRET.into())
    }

    fn file(&mut self, path: &str, _: usize) -> io::Result<Vec<u8>> {
        (path == "local/word").then(|| SECRET.into()).ok_or(io::ErrorKind::NotFound.into())
    }

    fn now(&self) -> Timestamp {
        cluster::NOW
    }

    fn namespace(&self) -> &str {
        "default"
    }

    fn finding(&mut self, inquiry: &Inquiry) -> Option<Finding> {
        Some(cluster::finding(inquiry))
    }

    fn addresses(&self) -> io::Result<Vec<HostAddress>> {
        let ip = [10, 0, 0, 1].into();
        Ok(vec![HostAddress { interface: "eth0".into(), ip, has_default_route: true }])
    }
}
