//! The server's end of one node's inquiries.

use model::inquiry::Finding;
use tokio::sync::mpsc;
use tonic::Streaming;

use crate::wire::{Findings, Interest};

/// Findings that may wait to be sent. A slow node holds its answerer up, and gets only the latest.
pub(crate) const QUEUE: usize = 4;

/// Dropping it ends the stream, and the node opens another.
#[derive(Debug)]
pub struct Inquiries {
    pub(crate) interests: Streaming<Interest>,
    pub(crate) findings: mpsc::Sender<Findings>,
}

impl Inquiries {
    /// `None` once the stream is gone. It is cancel safe.
    pub async fn receive(&mut self) -> Option<Interest> {
        tokio::select! {
            interest = self.interests.message() => interest.ok()?,
            () = self.findings.closed() => None,
        }
    }

    /// Returns once the node has hung up.
    pub async fn closed(&mut self) {
        self.findings.closed().await;
    }

    /// Answers the inquiries with these ids alike.
    pub async fn send(&mut self, ids: Vec<u64>, finding: Finding) {
        let _ = self.findings.send(Findings { ids, finding }).await;
    }
}
