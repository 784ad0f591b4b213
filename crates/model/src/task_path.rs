//! A path that a job gives for a file of one of its tasks.

use std::path::{Component, Path, PathBuf};

/// The directory that all of an allocation's tasks share.
const SHARED: &str = "alloc";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TaskPath {
    /// Under the task's own directory. It has only plain names, as the other has, and may be empty.
    Own(PathBuf),
    /// Under `../alloc`.
    Shared(PathBuf),
}

impl TaskPath {
    /// `path` starts at the directory of `task`, with a leading `/` or without. `None` if it leads
    /// anywhere but there or to the shared one.
    pub fn resolve(task: &str, path: &Path) -> Option<Self> {
        let mut place = PathBuf::from(task);
        for component in path.components() {
            match component {
                Component::Normal(name) => place.push(name),
                Component::ParentDir if !place.pop() => return None,
                _ => {}
            }
        }
        let under = |top| place.strip_prefix(top).ok().map(Path::to_owned);
        under(task).map(Self::Own).or_else(|| under(SHARED).map(Self::Shared))
    }
}
