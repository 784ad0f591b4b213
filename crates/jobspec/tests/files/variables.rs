//! Input variables and locals.

use jobspec::{Options, Source};
use serde_json::{Value, json};

use crate::{assert_fails, evaluate_with};

fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

/// The value of a variable with these settings, when `-var` gives it `text`.
fn given(settings: &str, text: &str) -> Result<Value, String> {
    let options = Options { vars: pairs(&[("a", text)]), ..Options::default() };
    evaluate_with(&format!("variable a {{\n{settings}\n}}"), "var.a", &options)
}

fn with_locals(locals: &str, expression: &str) -> Result<Value, String> {
    evaluate_with(&format!("locals {{\n{locals}\n}}"), expression, &Options::default())
}

#[test]
fn flags_beat_files_which_beat_the_environment_which_beats_defaults() {
    let options = Options {
        env: pairs(&[
            ("NOMAD_VAR_b", "env"),
            ("NOMAD_VAR_c", "env"),
            ("NOMAD_VAR_z", ""),
            ("a", ""),
        ]),
        var_files: vec![
            Source::new("first.hcl", "\u{feff}c = \"first\"\r\nd = \"first\"\r\n"),
            Source::new("second.json", r#"{"d": "${second}", "e": "second"}"#),
        ],
        vars: pairs(&[("e", "early"), ("e", "flag")]),
        ..Options::default()
    };
    let defaults = ["a", "b", "c", "d", "e"].map(|name| format!("{name} = \"default\"\n")).concat();
    assert_eq!(
        evaluate_with(&format!("variables {{\n{defaults}}}"), "values(var)", &options),
        Ok(json!(["default", "env", "first", "${second}", "flag"]))
    );
}

#[test]
fn the_type_decides_how_a_flag_is_read() {
    assert_eq!(given("", "[1]"), Ok(json!("[1]")));
    assert_eq!(given("type = string", r#""a" ${b}"#), Ok(json!(r#""a" ${b}"#)));
    assert_eq!(given("default = 1", "2"), Ok(json!(2)));
    assert_eq!(given("type = bool", "true"), Ok(json!(true)));
    assert_eq!(given("type = set(string)", r#"["b", 1, "b"]"#), Ok(json!(["1", "b"])));
    assert_eq!(given("type = map(tuple([number]))", r#"{ k = ["1"] }"#), Ok(json!({"k": [1]})));
    assert_eq!(given("type = any", "[1]"), Ok(json!([1])));
    assert_eq!(given("default = null", "plain text"), Ok(json!("plain text")));
    assert_fails(given("type = number", "many"), "-var a:1:1: var.a: expected a number");
    assert_fails(given("type = object({ port = number })", "{}"), r#"the key "port" is missing"#);
    assert_fails(given("type = list(string)", "[a]"), "cannot refer to anything");
}

#[test]
fn a_bad_declaration_is_located() {
    assert_fails(given("type = strng", ""), r#"did you mean "string"?"#);
    assert_fails(given(r#"type = "string""#, ""), "job.hcl:2:8: expected a type, without quotes");
    assert_fails(given("defualt = 1", ""), r#"did you mean "default"?"#);
    assert_fails(
        given("type = number\ndefault = []", "1"),
        "job.hcl:3:11: var.a: expected a number",
    );
    assert_fails(given(r#"default = upper("a")"#, ""), "cannot call a function");
    assert_fails(given("}\nvariable a {", ""), "var.a is already declared, at job.hcl:1:1");
    assert_fails(given("}\nvariable unused {", ""), "job.hcl:3:1: var.unused has no value");
}

#[test]
fn every_broken_validation_is_reported_for_the_final_value_only() {
    let rules = r#"default = 0
        validation {
          condition     = var.a > 1
          error_message = "Too small."
        }
        validation {
          condition     = var.a % 2 == 0
          error_message = "Not even."
        }"#;
    assert_eq!(given(rules, "2"), Ok(json!(2)));
    assert_fails(given(rules, "1"), "var.a: Too small.");
    assert_fails(given(rules, "1"), "var.a: Not even.");
}

#[test]
fn an_undeclared_name_is_refused_only_when_strict() {
    let flag = Options { vars: pairs(&[("imgae", "x")]), ..Options::default() };
    let file =
        Options { var_files: vec![Source::new("v.hcl", "\nimgae = 1")], ..Options::default() };
    let read = |options: &Options| evaluate_with("variables { image = 1 }", "var.image", options);
    assert_fails(read(&flag), r#"did you mean "image"?"#);
    assert_fails(read(&file), "v.hcl:2:1: the job declares no variable");
    for options in [flag, file] {
        assert_eq!(read(&Options { strict: false, ..options }), Ok(json!(1)));
    }
}

#[test]
fn locals_refer_to_each_other_in_any_order() {
    let locals =
        "a = [for x in [1] : try(local.b, 0) + x]\nb = local[local.key] * 2\nc = 3\nkey = \"c\"";
    assert_eq!(with_locals(locals, "local.a"), Ok(json!([7])));
    assert_fails(with_locals("port = 1", "local.prot"), r#"did you mean "port"?"#);
}

#[test]
fn a_cycle_of_locals_names_its_members() {
    let locals = "outside = local.a\na = local.b\nb = try(local.a, 1)";
    assert_fails(with_locals(locals, "1"), "cycle: local.a -> local.b -> local.a");
}

#[test]
fn a_long_chain_of_locals_takes_no_stack() {
    let chain: String = (0..5000).map(|n| format!("l{n} = local.l{} + 1\n", n + 1)).collect();
    assert_eq!(with_locals(&(chain + "l5000 = 0"), "local.l0"), Ok(json!(5000)));
}
