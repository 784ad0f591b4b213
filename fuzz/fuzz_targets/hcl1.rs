//! The files that are in HCL1 or its JSON: volumes, variables, profiles and policies.

#![cfg_attr(fuzzing, no_main)]

use fuzz::hcl::{self, as_windows_saves, shown};
use jobspec::{Source, hcl1};

fuzz::target!(hcl::files, check);

/// A document reads the same as Windows saves it, and each reader of one takes it or refuses it.
fn check(input: &[u8]) {
    let read = |bytes: Vec<u8>| {
        hcl1::parse(Source::new("file", bytes)).map(|it| it.root.to_json()).map_err(shown)
    };
    let document = read(input.to_vec());
    if let Some(saved) = as_windows_saves(input) {
        assert_eq!(document, read(saved));
    }
    if document.is_ok() {
        let source = Source::new("file", input);
        let errors = [
            jobspec::parse_volume(&source).err().map(shown),
            jobspec::parse_variable(&source).err().map(shown),
            jobspec::parse_profiles(&source, |_| None).err().map(shown),
            jobspec::parse_policy(source).err().map(shown),
        ];
        assert!(errors.iter().flatten().all(|error| !error.is_empty()));
    }
}
