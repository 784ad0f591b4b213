//! The API's filters, parsed and held against an object.

#![cfg_attr(fuzzing, no_main)]

use std::sync::LazyLock;

use api::filter::{Error, Filter};
use fuzz::seeds::{self, Seeds};
use serde_json::{Value, json};

fuzz::target!(seeds, check);

static OBJECT: LazyLock<Value> = LazyLock::new(|| {
    json!({
        "ID": "web-1", "ParentID": "", "Priority": 50, "Stop": false, "Periodic": null,
        "Datacenters": ["a", "b"], "Spreads": [], "Meta": {"k": "v", "a b": "é", "x/y": 0.5},
        "TaskGroups": [{"Name": "g", "Tasks": [{"Name": "t"}]}, {"Name": "h", "Tasks": []}],
    })
});

fn seeds() -> Seeds {
    seeds::literals("crates/api/src/filter/tests.rs", " ")
}

/// An error points inside the text, and `not` turns any filter into its opposite.
fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let filter = match text.parse::<Filter>() {
        Ok(filter) => filter,
        Err(Error::Syntax { offset, .. }) => return assert!(text.is_char_boundary(offset)),
        Err(_) => return,
    };
    let opposite = format!("not ({text})").parse::<Filter>();
    match opposite {
        Ok(it) => assert_eq!(it.matches(&OBJECT), filter.matches(&OBJECT).map(|holds| !holds)),
        Err(Error::TooLong) => {}
        Err(error) => assert!(error.to_string().contains("nested more than"), "{error}"),
    }
}
