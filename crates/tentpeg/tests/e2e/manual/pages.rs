//! Reads the project's Markdown.

use std::fs;
use std::path::PathBuf;

use crate::harness::in_checkout;

pub struct Page {
    pub path: PathBuf,
    pub text: String,
}

pub struct Block<'a> {
    pub language: &'a str,
    pub code: &'a str,
}

impl Page {
    pub fn named(path: &str) -> Self {
        Self::read(in_checkout(path))
    }

    pub fn read(path: PathBuf) -> Self {
        Self { text: fs::read_to_string(&path).unwrap(), path }
    }

    pub fn all() -> Vec<Self> {
        let directories = [".", "docs", "docs/reference", "examples"].map(in_checkout);
        let files = directories.iter().flat_map(|it| it.read_dir().unwrap());
        let paths = files.map(|entry| entry.unwrap().path());
        paths.filter(|path| path.extension().is_some_and(|it| it == "md")).map(Self::read).collect()
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        self.text.split("```").skip(1).step_by(2).map(|fenced| {
            let (language, code) = fenced.split_once('\n').unwrap();
            Block { language, code }
        })
    }

    #[track_caller]
    pub fn block_with(&self, wanted: &str) -> &str {
        self.blocks().find(|block| block.code.contains(wanted)).expect(wanted).code
    }

    /// The lines outside its blocks of code.
    pub fn prose(&self) -> impl Iterator<Item = &str> {
        self.text.split("```").step_by(2).flat_map(str::lines)
    }
}

#[track_caller]
pub fn assert_no_faults(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
