//! What the readers of all blocks share: Nomad's rule for merging, and keys that are not honoured.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use jobspec::hcl1::{Body, Node, Value};
use jobspec::{Diagnostic, Diagnostics, Location};

/// Nomad's rule: a later value replaces an earlier one unless it is `""`, 0 or `false`.
pub(super) fn merge<T: Default + PartialEq>(setting: &mut impl From<T>, later: Option<T>) {
    set(setting, later.filter(|later| *later != T::default()));
}

pub(super) fn set<T>(setting: &mut impl From<T>, later: Option<T>) {
    if let Some(later) = later {
        *setting = later.into();
    }
}

/// The string at `key` as `parse` reads it, unless it is absent or empty.
pub(super) fn parsed<T, E: Display>(
    body: &mut Body,
    key: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<Option<T>, Diagnostic> {
    let text = body.string(key)?.filter(|text| !text.is_empty());
    text.map(|text| parse(&text).map_err(|error| body.error(key, error))).transpose()
}

/// For a key that earlier releases took with any value. One that `read` refuses is ignored.
pub(super) fn leniently<'a, T>(
    body: &mut Body<'a>,
    key: &str,
    read: impl FnOnce(&mut Body<'a>, &str) -> Result<Option<T>, Diagnostic>,
    unhonoured: &mut Unhonoured,
) -> Option<T> {
    read(body, key).inspect_err(|_| unhonoured.ignore_path(body.path_of(key), MALFORMED)).ok()?
}

/// Names the place, but does not quote it.
pub(super) fn unquoted(error: Diagnostic) -> Diagnostic {
    Diagnostic { location: error.location.map(Location::unquoted), ..error }
}

/// For a log, which more people read than the files.
pub(in crate::agent) fn without_excerpts(error: anyhow::Error) -> anyhow::Error {
    error.downcast::<Diagnostics>().map_or_else(|other| other, |it| it.map(unquoted).into())
}

/// The settings of Nomad's that were found, and that Tentpeg does not act on.
#[derive(Debug, Default)]
pub(super) struct Unhonoured {
    /// Reasons, by key. Never values, which may be secrets.
    ignored: BTreeMap<String, &'static str>,
    refused: Vec<Diagnostic>,
    /// Where each of `data_dir`'s own directories is said to be, and the refusal if it is not.
    directories: BTreeMap<&'static str, (PathBuf, Diagnostic)>,
}

pub(super) const NO_MEANING: &str = "it has no meaning in Tentpeg";
pub(super) const MALFORMED: &str = "its value is not of the right kind";
pub(super) const NOT_YET: &str = "Tentpeg does not have that yet";

impl Unhonoured {
    /// Accepts `keys` with any value, where doing without them is safe.
    pub fn ignore(&mut self, body: &mut Body, keys: &[&str], reason: &'static str) {
        for key in keys {
            if !body.take(key).is_empty() {
                self.ignore_path(body.path_of(key), reason);
            }
        }
    }

    /// Accepts whatever else the block holds.
    pub fn ignore_rest(&mut self, body: &Body, reason: &'static str) {
        for item in body.unread() {
            self.ignore_path(body.path_of(&item.key), reason);
        }
    }

    pub fn ignore_path(&mut self, path: String, reason: &'static str) {
        self.ignored.insert(path, reason);
    }

    /// Refuses `keys` unless they are empty, where doing without them would break a promise.
    pub fn refuse(&mut self, body: &mut Body, keys: &[&str], reason: &str) {
        for key in keys {
            if let Some(item) = body.take(key).into_iter().find(|item| !is_empty(&item.node)) {
                self.refuse_with(item.location.error(format!("{}: {reason}", body.path_of(key))));
            }
        }
    }

    /// Refuses `key` unless it is `data_dir`'s own `directory`. A later file may set `data_dir`.
    pub fn refuse_moved(
        &mut self,
        body: &mut Body,
        key: &str,
        directory: &'static str,
    ) -> Result<(), Diagnostic> {
        if let Some(path) = body.string(key)?.filter(|path| !path.is_empty()) {
            let reason =
                format!("Tentpeg always keeps this in the top-level data_dir, as {directory}/");
            self.directories.insert(directory, (path.into(), body.error(key, reason)));
        }
        Ok(())
    }

    /// These lines often hold credentials.
    pub fn refuse_with(&mut self, refusal: Diagnostic) {
        self.refused.push(unquoted(refusal));
    }

    pub fn ignored(&self) -> impl Iterator<Item = String> {
        self.ignored.iter().map(|(path, reason)| format!("ignoring setting {path:?}: {reason}"))
    }

    pub fn ignored_keys(&self) -> impl Iterator<Item = &String> {
        self.ignored.keys()
    }

    pub fn refusals(&self, data_dir: Option<&Path>) -> impl Iterator<Item = Diagnostic> {
        let moved = self.directories.iter().filter_map(move |(name, (path, refusal))| {
            data_dir.is_none_or(|data_dir| data_dir.join(name) != *path).then_some(refusal)
        });
        self.refused.iter().chain(moved).cloned()
    }
}

fn is_empty(node: &Node) -> bool {
    match &node.value {
        Value::Null | Value::Bool(false) | Value::Integer(0) => true,
        Value::String(text) => matches!(text.as_str(), "" | "0" | "false"),
        Value::List(nodes) => nodes.is_empty(),
        Value::Object(items) => items.is_empty(),
        Value::Bool(true) | Value::Integer(_) | Value::Float(_) => false,
    }
}
