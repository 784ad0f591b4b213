//! Holds the formats in the code, the table of them in the manual, and their samples to each other.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use testkit::repository;

const CATALOG: &str = "formats/SHA256SUMS";
const TABLE: &str = "docs/reference/upgrades.md";
/// What the constant that holds a format's version may be called.
const CONSTANTS: &[&str] = &["FORMAT", "VERSION", "PROTOCOL_VERSION", "SEALED"];

struct Format {
    name: String,
    version: u32,
    source: String,
}

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

fn table() -> Vec<Format> {
    let page = read(TABLE);
    let rows = page.lines().skip_while(|line| !line.starts_with("| Format | Version |")).skip(2);
    let format = |row: &str| {
        let cells = Vec::from_iter(row.split('|').map(|cell| cell.trim_matches([' ', '`'])));
        let version = cells[2].parse().unwrap();
        Format { name: cells[1].to_owned(), version, source: cells[3].to_owned() }
    };
    rows.take_while(|line| line.starts_with('|')).map(format).collect()
}

/// Each sample's path, after its heading.
fn catalog() -> Vec<(String, String)> {
    let (text, mut heading, mut samples) = (read(CATALOG), "", Vec::new());
    for line in text.lines() {
        heading = line.strip_prefix("## ").unwrap_or(heading);
        if !line.starts_with('#') {
            samples.push((heading.to_owned(), line.split_once("  ").unwrap().1.to_owned()));
        }
    }
    samples
}

/// Everything under a directory, by its path in the repository.
fn files(directory: &str) -> Vec<String> {
    let entries = fs::read_dir(repository().join(directory)).unwrap().map(Result::unwrap);
    let within = |entry: fs::DirEntry| {
        let path = format!("{directory}/{}", entry.file_name().display());
        if entry.path().is_dir() { files(&path) } else { vec![path] }
    };
    entries.flat_map(within).collect()
}

fn sources() -> impl Iterator<Item = String> {
    files("crates").into_iter().filter(|path| path.ends_with(".rs"))
}

/// Of a line such as `const FORMAT: u32 = 4;` or `const VERSION: &str = "v1";`.
fn version_in(line: &str) -> Option<u32> {
    let (name, rest) = line.split_once("const ")?.1.split_once(':')?;
    let value = rest.split_once(" = ").filter(|_| CONSTANTS.contains(&name))?.1;
    value.trim_matches(['"', 'v', ';']).parse().ok()
}

#[test]
fn the_table_has_each_version_that_the_code_has() {
    let code = sources().filter(|path| !path.contains("/tests/")).filter_map(|path| {
        let version = read(&path).lines().find_map(version_in)?;
        Some((path, version))
    });
    let listed = table().into_iter().map(|format| (format.source, format.version));
    assert_eq!(BTreeMap::from_iter(code), BTreeMap::from_iter(listed), "the code, and {TABLE}");
}

#[test]
fn each_version_of_each_format_has_a_sample_that_a_test_reads() {
    let headings = table().into_iter().flat_map(|Format { name, version, .. }| {
        (1..=version).map(move |version| format!("{name}: {version}"))
    });
    let (sampled, paths): (BTreeSet<_>, BTreeSet<_>) = catalog().into_iter().unzip();
    assert_eq!(BTreeSet::from_iter(headings), sampled, "{TABLE}, and {CATALOG}");

    let code = String::from_iter(sources().map(|path| read(&path)));
    for path in &paths {
        let name = Path::new(path).file_name().unwrap().display();
        assert!(code.contains(&format!("{name}\"")), "no test reads {path}");
    }
    for path in files("formats") {
        assert!(path == CATALOG || paths.contains(&path), "{CATALOG} lacks {path}");
    }
}

#[test]
fn no_sample_has_changed() {
    let mut check = Command::new("sha256sum");
    check.args(["--check", "--quiet", "--strict", CATALOG]).current_dir(repository());
    let output = check.output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success(),
        "{said}Hosts have these as they were: mend the reader instead."
    );
}
