//! Fixtures for the tests of calls.

use std::io::Write;
use std::path::PathBuf;

use model::call::{Failure, Output};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::task_dirs;

/// The directory of an allocation with one task, `web`.
pub struct Alloc {
    pub path: PathBuf,
    _parent: tempfile::TempDir,
}

impl Alloc {
    pub fn new() -> Self {
        let parent = tempfile::tempdir().unwrap();
        let path = parent.path().join("id");
        task_dirs::create_plain(&path, "web").unwrap();
        Self { path, _parent: parent }
    }

    pub fn append(&self, path: &str, text: &str) {
        let file = std::fs::File::options().create(true).append(true).open(self.path.join(path));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    }
}

/// A stream being served. It is read as text, with changes written as `<Truncated>` or `<Deleted>`.
pub struct Call {
    answers: mpsc::Receiver<Output>,
    server: JoinHandle<Result<(), Failure>>,
}

impl Call {
    pub fn start<F>(serve: impl FnOnce(mpsc::Sender<Output>) -> F) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let (output, answers) = mpsc::channel(1);
        Self { answers, server: tokio::spawn(serve(output)) }
    }

    pub async fn opened(&mut self) {
        assert_eq!(self.answers.recv().await, Some(Output::Opened));
    }

    pub async fn expect(&mut self, expected: &str) {
        let mut text = String::new();
        while text.len() < expected.len() {
            text += &self.next().await.expect("the stream goes on");
        }
        assert_eq!(text, expected);
    }

    pub async fn rest(&mut self) -> Result<String, Failure> {
        let mut text = String::new();
        while let Some(more) = self.next().await {
            text += &more;
        }
        (&mut self.server).await.unwrap().map(|()| text)
    }

    pub async fn hang_up(self) -> Result<(), Failure> {
        drop(self.answers);
        timeout(testkit::PATIENCE, self.server).await.unwrap().unwrap()
    }

    async fn next(&mut self) -> Option<String> {
        Some(match timeout(testkit::PATIENCE, self.answers.recv()).await.unwrap()? {
            Output::Opened => String::new(),
            Output::Chunk { data, .. } => String::from_utf8(data.0).unwrap(),
            Output::FileChanged { change, .. } => format!("<{change:?}>"),
            other => panic!("{other:?} is no part of a stream"),
        })
    }
}
