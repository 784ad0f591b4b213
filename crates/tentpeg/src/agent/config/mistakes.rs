//! Finds every mistake in a file with readers that stop at the first: each is cut out in turn, and
//! the rest is read again.

use jobspec::hcl1::{Document, Node, Value};
use jobspec::{Diagnostic, Diagnostics, Location};

/// As many as are shown.
const MOST: usize = 20;

/// Returns the mistakes in the order of their lines, and leaves in `document` what is sound.
pub(super) fn weed(
    document: &mut Document,
    read: impl Fn(&Document) -> Result<(), Diagnostics>,
) -> Vec<Diagnostic> {
    let (mut mistakes, mut thinned) = (Vec::new(), Vec::new());
    while let Err(found) = read(document) {
        // A block that now lacks a required key lacks it because of the cut.
        let is_new = |it: &&Diagnostic| it.location.as_ref().is_none_or(|at| !thinned.contains(at));
        mistakes.extend(found.iter().filter(is_new).cloned());
        let places = found.iter().filter_map(|it| it.location.as_ref());
        let cuts = places.filter(|place| cut(&mut document.root, place, &mut thinned)).count();
        if cuts == 0 || mistakes.len() >= MOST {
            document.root.value = Value::Object(Vec::new());
            break;
        }
    }
    mistakes.sort_by_cached_key(|it| it.location.as_ref().map(|at| (at.line(), at.column())));
    mistakes
}

/// Removes the entry that is written at `place`, and notes in `thinned` the blocks around it.
fn cut(node: &mut Node, place: &Location, thinned: &mut Vec<Location>) -> bool {
    match &mut node.value {
        Value::List(nodes) => match nodes.iter().position(|it| it.location == *place) {
            Some(index) => drop(nodes.remove(index)),
            None => return nodes.iter_mut().any(|node| cut(node, place, thinned)),
        },
        Value::Object(items) => {
            match items.iter().position(|it| it.location == *place || it.node.location == *place) {
                Some(index) => drop(items.remove(index)),
                None => {
                    let around = items.iter_mut().find_map(|item| {
                        cut(&mut item.node, place, thinned).then(|| item.location.clone())
                    });
                    let Some(around) = around else { return false };
                    thinned.push(around);
                }
            }
        }
        _ => return false,
    }
    true
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::subsequence;

    use super::super::tests::{BOTH, load};

    /// Each has one mistake.
    const LINES: [&str; 11] = [
        r#"client { disk "c" { pth = "/c" } }"#,
        r#"log_level = "loud""#,
        r#"datacentre = "a""#,
        "ports { http = 70000 }",
        r#"client { node_clas = "a" }"#,
        r#"client { disk "a" { path = "relative" } }"#,
        r#"client { host_volume "b" {} }"#,
        r#"client { servers = ["a", {}] }"#,
        r#"server { min_heartbeat_ttl = "1ns" }"#,
        r#"acl { replication_tokn = "hunter2" }"#,
        r#"plugin "exec" { config { allow_caps = ["fly"] } }"#,
    ];

    /// The start of each error.
    fn places(texts: &[&str]) -> Vec<String> {
        let errors = load(texts, &[]).unwrap_err();
        assert!(!errors.contains("hunter2"), "{errors}");
        let place = |error: &str| error.split(':').take(2).collect::<Vec<_>>().join(":");
        errors.split("\n\n").map(place).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn each_mistake_is_told_once(
            lines in subsequence(LINES.to_vec(), 1..LINES.len()).prop_shuffle(),
        ) {
            let expected = Vec::from_iter((1..=lines.len()).map(|line| format!("1.hcl:{line}")));
            prop_assert_eq!(places(&[BOTH, &lines.join("\n")]), expected);
        }
    }

    #[test]
    fn a_file_that_does_not_parse_hides_no_other() {
        let refused = "client { disable_remote_exec = true }";
        assert_eq!(places(&[BOTH, "{", LINES[0], refused]), ["1.hcl:1", "2.hcl:1", "3.hcl:1"]);
    }

    #[test]
    fn a_clash_of_keys_is_located_in_each_of_their_files() {
        let first = "client { min_dynamic_port = 9 }\nbind_addr = \"0.0.0.0\"";
        let second = "acl { token_min_expiration_ttl = \"25h\" }\nclient { max_dynamic_port = 8 }";
        assert_eq!(places(&[BOTH, first, second]), ["1.hcl:1", "1.hcl:2", "1.hcl:2", "2.hcl:1"]);
        let errors = load(&[BOTH, first, second], &[]).unwrap_err();
        assert!(errors.contains("client.max_dynamic_port is set at 2.hcl:2:29"), "{errors}");
    }
}
