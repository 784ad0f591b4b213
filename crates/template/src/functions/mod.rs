//! The functions that a template can call, in a table for each kind.

mod builtin;
mod collections;
mod encoding;
pub mod host;
mod kv;
mod math;
mod nodes;
mod regexp;
pub mod scratch;
mod services;
mod sockaddr;
mod sprig_data;
mod sprig_text;
mod text;
pub mod variables;

pub use self::regexp::Patterns;
pub use self::scratch::Scratchpad;
use crate::call::Function;

const TABLES: [&[Function]; 14] = [
    builtin::FUNCTIONS,
    host::FUNCTIONS,
    variables::FUNCTIONS,
    kv::FUNCTIONS,
    services::FUNCTIONS,
    nodes::FUNCTIONS,
    text::FUNCTIONS,
    regexp::FUNCTIONS,
    math::FUNCTIONS,
    encoding::FUNCTIONS,
    collections::FUNCTIONS,
    scratch::FUNCTIONS,
    sprig_text::FUNCTIONS,
    sprig_data::FUNCTIONS,
];

pub fn all() -> impl Iterator<Item = &'static Function> {
    TABLES.into_iter().flatten()
}

pub fn find(name: &str) -> Result<&'static Function, String> {
    all().find(|function| function.name == name).ok_or_else(|| match refusal(name) {
        Some(why) => format!("the function {name:?} is not supported: {why}"),
        None => format!("there is no function {name:?}"),
    })
}

/// For what consul-template has, and Tentpeg leaves out on purpose.
fn refusal(name: &str) -> Option<&'static str> {
    Some(match name {
        "plugin" => "a template cannot run a program",
        "writeToFile" => "a template writes only its destination",
        "secret" | "secrets" | "pkiCert" => "there is no Vault; use nomadVar",
        "connect" | "caLeaf" | "caRoot" | "caRoots" => "there is no Consul Connect",
        "partitions" | "peerings" | "exportedServices" => {
            "of Consul's catalog, only services and nodes can be read"
        }
        _ => return None,
    })
}

/// What is before a `mark`, and what is after it if there is one.
fn split_off(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_function_has_one_name_which_the_manual_lists() {
        let manual = include_str!("../../../../docs/reference/template-functions.md");
        for function in all() {
            assert_eq!(all().filter(|other| other.name == function.name).count(), 1);
            let name = function.name.trim_start_matches("sprig_");
            let is_listed = ['`', ' '].iter().any(|end| manual.contains(&format!("`{name}{end}")));
            assert!(is_listed, "{}", function.name);
        }
    }
}
