//! The crates depend on what `docs/architecture.md` says, and only one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use serde_json::Value;

use super::pages::{Page, assert_no_faults};
use crate::harness::{in_checkout, text};

/// All that a pure crate may take from outside the workspace. None has to reach for a clock, a file
/// or the system's randomness, and `clippy.pure.toml` bans the calls that would.
const FIT_FOR_PURE_CRATES: &str = "base64 croner fastrand imbl ipnet jiff md-5 percent-encoding \
    regex regex-syntax ring saphyr-parser serde serde_json sha2 thiserror uuid";

struct Row {
    name: String,
    is_pure: bool,
    imports: BTreeSet<String>,
}

/// The table of tools, then that of the product's crates, so that every import leads to a later row.
fn rows() -> Vec<Row> {
    let page = Page::named("docs/architecture.md").text;
    let row = |line: &str| {
        let cells = Vec::from_iter(line.split('|').map(str::trim));
        Row {
            name: cells[1].trim_matches('`').to_owned(),
            is_pure: cells[2].starts_with("Pure"),
            imports: cells[3].split('`').skip(1).step_by(2).map(str::to_owned).collect(),
        }
    };
    let table = |heading: &'static str| {
        let lines = page.lines().skip_while(move |line| !line.starts_with(heading)).skip(2);
        lines.take_while(|line| line.starts_with('|')).map(row)
    };
    table("| Tool |").chain(table("| Crate |")).collect()
}

/// What each crate of the workspace depends on, less what only its tests or its build script do.
fn dependencies() -> BTreeMap<String, BTreeSet<String>> {
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo.args(["metadata", "--no-deps", "--frozen", "--format-version=1"]).output();
    let metadata: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    let entry = |package: &Value| {
        let all = package["dependencies"].as_array().unwrap().iter();
        let names = all.filter(|it| it["kind"].is_null()).map(|it| text(&it["name"]));
        (text(&package["name"]), names.collect())
    };
    metadata["packages"].as_array().unwrap().iter().map(entry).collect()
}

#[test]
fn imports_are_as_the_tables_say_and_run_one_way() {
    let (rows, dependencies) = (rows(), dependencies());
    let listed = BTreeSet::from_iter(rows.iter().map(|row| &row.name));
    assert_eq!(listed, dependencies.keys().collect(), "the tables, and the workspace");

    let mut faults = Vec::new();
    for (place, Row { name, imports, .. }) in rows.iter().enumerate() {
        let is_ours = |it: &&String| listed.contains(it) && *it != "model";
        let actual = BTreeSet::from_iter(dependencies[name].iter().filter(is_ours).cloned());
        if actual != *imports {
            faults.push(format!("{name} imports {actual:?}, and its row has {imports:?}"));
        }
        let upward = rows[..place].iter().filter(|above| actual.contains(&above.name));
        faults.extend(upward.map(|above| format!("{name} imports {} from above", above.name)));
    }
    assert_no_faults(&faults);
}

#[test]
fn a_pure_crate_has_the_shared_lints_and_only_pure_dependencies() {
    let (rows, dependencies) = (rows(), dependencies());
    let pure = Vec::from_iter(rows.iter().filter(|row| row.is_pure).map(|row| &*row.name));
    assert!(pure.contains(&"control") && pure.contains(&"reconcile"));
    let fit = BTreeSet::from_iter(FIT_FOR_PURE_CRATES.split(' ').chain(pure.iter().copied()));

    let mut faults = Vec::new();
    for name in pure {
        let lints = fs::canonicalize(in_checkout("crates").join(name).join("clippy.toml"));
        if lints.ok() != Some(in_checkout("clippy.pure.toml")) {
            faults.push(format!("the clippy.toml of {name} is not a link to clippy.pure.toml"));
        }
        let unfit = dependencies[name].iter().filter(|it| !fit.contains(it.as_str()));
        faults.extend(unfit.map(|it| format!("{name} is pure, and depends on {it}")));
    }
    assert_no_faults(&faults);
}
