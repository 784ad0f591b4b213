//! A node's end of its inquiries. They share one stream, and are made again to each new leader.

use std::collections::HashMap;
use std::future::pending;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use model::inquiry::{Asker, Finding, Inquiry};
use model::{NodeId, NodeSecret};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

use crate::Client;
use crate::link::Stub;
use crate::wire::{Findings, Interest};

/// Between tries on one connection, whose server may be too old to know inquiries.
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// Asks whichever server leads. The default one has no server, and so is never answered.
#[derive(Clone, Default)]
pub struct Inquirer(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    last_id: u64,
    standing: HashMap<u64, Standing>,
    /// Present while a stream is open, on which all of `standing` have been sent.
    line: Option<mpsc::UnboundedSender<Interest>>,
}

struct Standing {
    asker: Asker,
    inquiry: Inquiry,
    finding: watch::Sender<Option<Finding>>,
}

/// One standing inquiry. Dropping it withdraws that.
pub struct Watch {
    inquirer: Inquirer,
    id: u64,
    finding: watch::Receiver<Option<Finding>>,
}

impl Client {
    /// For the node with this id and secret. Call it once, within a runtime.
    pub fn inquirer(&self, node: NodeId, secret: Option<NodeSecret>) -> Inquirer {
        let (inquirer, mut connection) = (Inquirer::default(), self.connection.clone());
        let kept = inquirer.clone();
        tokio::spawn(async move {
            loop {
                let stub = connection.borrow_and_update().clone();
                let attend = async {
                    match stub {
                        Some(stub) => kept.attend(stub, node, secret).await,
                        None => pending().await,
                    }
                };
                let broke = tokio::select! {
                    ended = attend => Some(ended),
                    _ = connection.changed() => None,
                };
                kept.table().line = None;
                if let Some(ended) = broke {
                    tracing::debug!(?ended, "the stream of inquiries ended");
                    let _ = timeout(RETRY_PAUSE, connection.changed()).await;
                }
                if connection.has_changed().is_err() {
                    return;
                }
            }
        });
        inquirer
    }
}

impl Inquirer {
    /// Never waits, and needs no runtime.
    pub fn watch(&self, asker: Asker, inquiry: Inquiry) -> Watch {
        let (sender, finding) = watch::channel(None);
        let standing = Standing { asker, inquiry, finding: sender };
        let mut table = self.table();
        table.last_id += 1;
        let id = table.last_id;
        table.send(standing.interest(id));
        table.standing.insert(id, standing);
        Watch { inquirer: self.clone(), id, finding }
    }

    /// Waits for as long as no server answers.
    pub async fn ask(&self, asker: Asker, inquiry: Inquiry) -> Finding {
        self.watch(asker, inquiry).changed().await
    }

    /// Whether inquiries reach a server. If not, findings may be out of date.
    pub fn is_connected(&self) -> bool {
        self.table().line.is_some()
    }

    async fn attend(
        &self,
        mut stub: Stub,
        node: NodeId,
        secret: Option<NodeSecret>,
    ) -> Result<(), Status> {
        let (line, outgoing) = mpsc::unbounded_channel();
        let _ = line.send(Interest::Open { node, secret });
        let mut incoming = stub.inquire(UnboundedReceiverStream::new(outgoing)).await?.into_inner();
        self.table().open(line);
        while let Some(Findings { ids, finding }) = incoming.message().await? {
            let table = self.table();
            ids.iter().filter_map(|id| table.standing.get(id)).for_each(|it| it.learn(&finding));
        }
        Ok(())
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Table {
    fn open(&mut self, line: mpsc::UnboundedSender<Interest>) {
        self.line = Some(line);
        self.standing.iter().for_each(|(id, standing)| self.send(standing.interest(*id)));
    }

    fn send(&self, interest: Interest) {
        if let Some(line) = &self.line {
            let _ = line.send(interest);
        }
    }
}

impl Standing {
    fn interest(&self, id: u64) -> Interest {
        Interest::Watch { id, asker: self.asker.clone(), inquiry: self.inquiry.clone() }
    }

    /// A new leader repeats what the last one said, which wakes nobody.
    fn learn(&self, finding: &Finding) {
        self.finding.send_if_modified(|known| {
            known.replace(finding.clone()).is_none_or(|known| known != *finding)
        });
    }
}

impl Watch {
    /// `None` until a server first answers. After that it stays as it was while none does.
    pub fn latest(&self) -> Option<Finding> {
        self.finding.borrow().clone()
    }

    /// The latest finding, once there is one that this has not yet returned. It is cancel safe.
    pub async fn changed(&mut self) -> Finding {
        loop {
            // The sender is in the table for as long as this lives.
            let _ = self.finding.changed().await;
            if let Some(finding) = self.finding.borrow_and_update().clone() {
                return finding;
            }
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut table = self.inquirer.table();
        table.standing.remove(&self.id);
        table.send(Interest::Forget { id: self.id });
    }
}
