//! Filters, held against a small job.

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::samples::any_json;

fn run(filter: &str) -> Result<bool, Error> {
    filter.parse::<Filter>()?.matches(&json!({
        "ID": "web-1", "ParentID": "", "Priority": 50, "Stop": false, "Periodic": null,
        "SubmitTime": 1_800_000_000_000_000_001_i64, "Datacenters": ["a", "b"], "Spreads": [],
        "Meta": {"k": "v", "a b": "\"é\"", "x/y": "z"},
        "TaskGroups": [{"Name": "g", "Tasks": [{"Name": "t"}]}, {"Name": "h", "Tasks": []}],
    }))
}

#[test]
fn each_operator_holds_and_fails() {
    for (holds, fails) in [
        (r#"ID == "web-1""#, r#"ID != "web-1""#),
        ("ID == web-1", "ID == web"),
        (r#"Priority == "50""#, "Priority == 50.5"),
        ("SubmitTime == 1800000000000000001", "SubmitTime == 1800000000000000000"),
        ("Stop == false", "Stop == True"),
        (r#""a" in Datacenters"#, r#""a" not in Datacenters"#),
        ("Meta contains k", "Meta contains v"),
        (r"ID matches `\w{1,63}`", r"ID matches `\w{63}`"),
        ("ID contains eb", "ID not contains eb"),
        (r"ID matches `^w.*\d$`", "ID not matches w"),
        ("ParentID is empty and Spreads is empty", "Meta is empty"),
        ("Periodic is nil", r#"ParentID == "" and Periodic is not nil"#),
        (r#"Meta["a b"] == "\"\u00e9\"""#, r#"Meta["a b"] is empty"#),
        (r#""/Meta/x~1y" == z"#, r#""/Meta/k" == z"#),
        (r#"TaskGroups["1"].Name == h"#, "TaskGroups.0.Name == h"),
        ("Meta.absent != v and Meta.absent is empty", "Meta.absent == v"),
        ("any TaskGroups as g { g.Name == h }", "all TaskGroups as g { g.Name == h }"),
        ("any Meta as k, v { k == k and v == v }", "any Meta as k { k == v }"),
        (
            "any TaskGroups as g { any g.Tasks as t { t.Name == t } }",
            "any Spreads as s { s is nil }",
        ),
        ("Stop == false or ID == x and ID == y", "(Stop == false or ID == x) and ID == y"),
        ("not ID == x or Stop == true", "not ID == x and Stop == true"),
    ] {
        assert_eq!(run(holds), Ok(true), "{holds}");
        assert_eq!(run(fails), Ok(false), "{fails}");
    }
}

#[test]
fn a_bad_filter_says_where_and_why() {
    for (filter, message) in [
        ("", "at byte 0: expected the name of a field"),
        ("Priority > 3", "at byte 9: unexpected '>'"),
        ("ID == \"a", "at byte 6: this string is not closed"),
        ("(ID == a", "at byte 8: expected `)`"),
        ("ID == a b", "at byte 8: expected `and`"),
        ("ID matches `(`", "at byte 11: \"(\" is not a regular expression"),
        ("id == a", "there is no field \"id\"; did you mean \"ID\"?"),
        ("Priority == x", "on Priority: it is a number"),
        ("Datacenters == a", "use `contains`"),
        ("any Meta as a { any Meta as b { a == b } }", "must look inside `a`"),
    ] {
        let error = run(filter).unwrap_err().to_string();
        assert!(error.contains(message), "{filter}: {error}");
    }
}

#[test]
fn limits_hold_exactly() {
    let nested = |depth| format!("{}Stop == false{}", "(".repeat(depth), ")".repeat(depth));
    let patterns = |count| vec!["ID matches w"; count].join(" and ");
    let padded = |bytes| format!("{:bytes$}", "Stop == false");
    let limits: [(&dyn Fn(usize) -> String, usize); 3] =
        [(&nested, MAX_DEPTH), (&patterns, MAX_PATTERNS), (&padded, MAX_BYTES)];
    for (filter, limit) in limits {
        assert_eq!(run(&filter(limit)), Ok(true));
        assert!(run(&filter(limit + 1)).is_err());
    }
}

#[test]
fn a_pattern_that_is_short_but_costly_is_refused() {
    let matches = |pattern: &str| run(&format!("ID matches `{pattern}`"));
    assert_eq!(matches(r"(?i)^(W)(E)(B)[\w-][0-9]$"), Ok(true));
    for (pattern, message) in [
        (format!("(?i){}", r"[\s\S]".repeat(5)), "too many large classes"),
        (format!("{}x{{9999}}", "()".repeat(400)), "size limit"),
    ] {
        let error = matches(&pattern).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn the_searches_of_a_filter_share_a_budget() {
    let filter: Filter = "ID matches `a{2000}`".parse().unwrap();
    let long = json!({ "ID": "b".repeat(100_000) });
    assert_eq!(filter.matches(&long), Ok(false));
    assert_eq!(filter.matches(&long), Err(Error::TooCostly));

    // A short search is paid for by its object.
    let plain: Filter = "ID matches `^web-[0-9]+$`".parse().unwrap();
    plain.steps_left.set(0);
    assert_eq!(plain.matches(&json!({ "ID": "web-1" })), Ok(true));
}

proptest! {
    #[test]
    fn any_text_parses_or_points_inside_itself(
        text in r#"((ID|Meta\.x|not|and|or|is|in|nil|any|as|matches|==|[()\[\]{}.,"`\\é1]) ?){0,12}"#,
        object in any_json(),
    ) {
        match text.parse::<Filter>() {
            Ok(filter) => drop(filter.matches(&object)),
            Err(error) => prop_assert!(
                matches!(error, Error::Syntax { offset, .. } if text.is_char_boundary(offset)),
                "{error}"
            ),
        }
    }

    #[test]
    fn any_string_can_be_quoted_and_found(key in "\\PC*", value in "\\PC*") {
        let filter: Filter = format!("Meta[{}] == {}", json!(key), json!(value)).parse().unwrap();
        prop_assert_eq!(filter.matches(&json!({"Meta": {&key: value}})), Ok(true));
        prop_assert_eq!(filter.matches(&json!({"Meta": {key: value + "x"}})), Ok(false));
    }
}
