//! Every link leads somewhere, an index leads to every page and example, and cited tests exist.

use std::path::PathBuf;
use std::process::Command;

use super::pages::{Page, assert_no_faults};
use crate::harness::in_checkout;

/// The targets of its links, less those on the web.
fn links(page: &Page) -> impl Iterator<Item = &str> {
    let starts = page.prose().flat_map(|line| line.split("](").skip(1));
    starts.filter_map(|rest| Some(rest.split_once(')')?.0)).filter(|it| !it.contains("://"))
}

/// A heading's anchor, as GitHub makes it.
fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    title.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
}

fn follow(page: &Page, link: &str) -> Result<PathBuf, &'static str> {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
    let path = path.canonicalize().map_err(|_| "no such file")?;
    let is_wanted = |line: &str| line.starts_with('#') && anchor(line) == wanted;
    let is_there = wanted.is_empty() || Page::read(path.clone()).prose().any(is_wanted);
    if is_there { Ok(path) } else { Err("no such heading") }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut faults = Vec::new();
    for page in Page::all() {
        for link in links(&page) {
            if let Err(fault) = follow(&page, link) {
                faults.push(format!("{}: {link}: {fault}", page.path.display()));
            }
        }
    }
    assert_no_faults(&faults);
}

#[test]
fn each_index_lists_all_that_is_in_its_directory() {
    let mut faults = Vec::new();
    for (index, directory) in [
        ("README.md", "docs"),
        ("docs/reference/README.md", "docs/reference"),
        ("examples/README.md", "examples"),
    ] {
        let page = Page::named(index);
        let listed = Vec::from_iter(links(&page).flat_map(|link| follow(&page, link)));
        let paths = in_checkout(directory).read_dir().unwrap().map(|entry| entry.unwrap().path());
        let unlisted =
            paths.filter(|path| path.is_file() && *path != page.path && !listed.contains(path));
        faults.extend(unlisted.map(|path| format!("{index} lacks {}", path.display())));
    }
    assert_no_faults(&faults);
}

#[test]
fn each_test_that_is_given_as_evidence_exists() {
    let mut list = Command::new(std::env::current_exe().unwrap());
    let listed = String::from_utf8(list.arg("--list").output().unwrap().stdout).unwrap();
    let page = Page::named("docs/reference/evidence.md");
    let rows = page.prose().filter(|line| line.starts_with('|'));
    let names = rows.flat_map(|row| row.rsplit('|').nth(1).unwrap().split('`').skip(1).step_by(2));
    let is_in_control = |name: &str| {
        let mut grep = Command::new("grep");
        grep.args(["-rqF", &format!("fn {name}(")]).arg(in_checkout("crates/control/tests"));
        grep.status().unwrap().success()
    };
    let missing = names.filter(|name| !listed.contains(name) && !is_in_control(name));
    assert_no_faults(&Vec::from_iter(missing.map(|name| format!("no test is named {name}"))));
}
