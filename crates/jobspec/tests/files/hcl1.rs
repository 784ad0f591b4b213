//! The older syntax, and its JSON forms.

use std::collections::BTreeMap;
use std::time::Duration;

use jobspec::hcl1::{self, Document};
use jobspec::{Diagnostics, Source};

use crate::assert_fails;

fn parse(text: &str) -> Result<Document, Diagnostics> {
    hcl1::parse(Source::new("agent.hcl", text))
}

#[test]
fn native_syntax_and_both_shapes_of_json_read_alike() {
    for text in [
        "\u{feff}# one\r\nclient { meta { \"a.b\" = 1 } } // two\r\n/* three */ plugin \"exec\" { on = true }",
        r#"Client = { "meta" = { a.b = "1", }, }, plugin { exec { on = "true" } }"#,
        r#"{"client": {"meta": {"a.b": "1"}}, "plugin": {"exec": {"on": true}}, "name": null}"#,
        r#"{"client": [{"meta": [{"a.b": 1}]}], "plugin": [{"exec": [{"on": 1}]}]}"#,
    ] {
        let document = parse(text).unwrap();
        let mut top = document.body();
        let meta = top.block("client").unwrap().unwrap().map("meta").unwrap();
        assert_eq!(meta, BTreeMap::from([("a.b".into(), "1".into())]), "{text}");
        let (label, mut plugin) = top.labelled_blocks("plugin").unwrap().remove(0);
        assert_eq!((&*label, plugin.bool("on").unwrap()), ("exec", Some(true)), "{text}");
        assert_eq!(top.string("name").unwrap(), None);
        top.finish().unwrap();
    }
}

#[test]
fn values_are_weakly_typed() {
    let text = r#"hex = 0x1F, octal = 0755, quoted = "-12", whole = 1e3, ratio = 0.5
        version = 1.10, grace = "1m30s", one = "a", some = [1, "b",], some = ["c"]"#;
    let document = parse(text).unwrap();
    let mut top = document.body();
    let integers = ["hex", "octal", "quoted", "whole"].map(|key| top.integer(key).unwrap());
    assert_eq!(integers, [31, 493, -12, 1000].map(Some));
    assert_eq!(top.string("ratio").unwrap().unwrap(), "0.5");
    assert_eq!(top.string("version").unwrap().unwrap(), "1.10");
    assert_eq!(top.duration("grace").unwrap(), Some(Duration::from_secs(90)));
    assert_eq!(top.list("one").unwrap().unwrap(), ["a"]);
    assert_eq!(top.list("some").unwrap().unwrap(), ["1", "b", "c"]);
}

#[test]
fn strings_keep_interpolations_and_heredocs_lose_their_closing_indent() {
    let text =
        "a = \"${f(\"x\")}\\t\\u00e9\"\nb = <<EOF\n one\nEOF x\nEOF\nc = <<-EOF\n   two\n\n  EOF";
    let document = parse(text).unwrap();
    let strings = ["a", "b", "c"].map(|key| document.body().string(key).unwrap().unwrap());
    assert_eq!(strings, ["${f(\"x\")}\té", " one\nEOF x\n", " two\n\n"]);
}

#[test]
fn repeated_blocks_merge_and_the_last_value_wins() {
    let document = parse("ports { http = 1, rpc = 2 }\nports { http = 3 }").unwrap();
    let mut ports = document.body().block("ports").unwrap().unwrap();
    assert_eq!(["http", "rpc"].map(|key| ports.integer(key).unwrap()), [Some(3), Some(2)]);
    assert_eq!(document.body().blocks("ports").unwrap().len(), 2);
}

#[test]
fn a_wrong_value_or_key_is_located_and_named() {
    let document = parse("ports {\n  http = 70000\n  rpc = []\n  serv = 1\n}").unwrap();
    let mut ports = document.body().block("ports").unwrap().unwrap();
    assert_fails(ports.integer::<u16>("http"), "agent.hcl:2:10: ports.http: 70000 is out of range");
    assert_fails(ports.integer::<u16>("rpc"), "agent.hcl:3:9: ports.rpc must be a whole number");
    assert_fails(ports.duration("http"), "ports.http must be a duration");
    assert_fails(ports.block("http"), "ports.http must be a block");
    assert_fails(document.body().labelled_blocks("ports"), "ports needs a name");
    assert_eq!(ports.string("serf").unwrap(), None);
    assert_fails(ports.clone().finish(), r#"agent.hcl:4:3: unknown key "ports.serv""#);
    assert_fails(ports.finish(), r#"did you mean "serf"?"#);
    let long = parse(&format!("plugin {} {{}}", "a".repeat(257))).unwrap();
    assert_fails(long.body().labelled_blocks("plugin"), "limit of 256 bytes");
}

#[test]
fn a_syntax_error_is_located() {
    for (text, part) in [
        ("a {\n", "1:3: this block is never closed"),
        ("a = \"b\nc = 1", "1:5: this string is never closed"),
        ("a = 1 /* b", "1:7: this comment is never closed"),
        ("a = dc1", "in quotes"),
        ("a = [1 2]", "1:8: expected `,` or `]`"),
        ("a = 1\n}", "2:1: expected a key"),
        ("{\"a\": tru}", "1:7: `tru` is not a JSON value"),
    ] {
        assert_fails(parse(text), part);
    }
}
