//! Templates, parsed and rendered.

use std::io;
use std::sync::LazyLock;

use model::Timestamp;
use model::inquiry::{Finding, Inquiry};
use template::{Delimiters, Error, HostAddress, Limits, Outcome, Template, World};

use crate::cluster::{self, SECRET};
use crate::seeds::{self, Seeds};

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

pub fn seeds() -> Seeds {
    seeds::literals("crates/template/tests/render", "{{")
}

/// A rendering keeps within its limits, and tells no secret unless it succeeds. As a string, the
/// input comes back from JSON and from YAML.
pub fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let outcome = match Template::parse(text, Delimiters::default()) {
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
