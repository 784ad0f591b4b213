//! The ledger's own thread, so that no step can hold up a write.

use reconcile::{Change, Event, Write};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::identity::{Copies, Identity};
use super::ledger::LedgerFile;

/// It ends with the sender. `events` gets the answer to each write.
pub(crate) fn start(
    mut ledger: LedgerFile,
    copies: Copies,
    mut identity: Identity,
    events: UnboundedSender<Event>,
) -> std::io::Result<UnboundedSender<Write>> {
    let (sender, mut writes) = unbounded_channel::<Write>();
    let run = move || {
        let mut was_failing = false;
        while let Some(write) = writes.blocking_recv() {
            if let Some(Change::Position(position)) = write.first()
                && identity.cluster.replace(position.cluster) != Some(position.cluster)
                && let Err(error) = copies.write(identity)
            {
                tracing::warn!(%error, "cannot note the node's cluster beside its id");
            }
            let result = commit(&mut ledger, write);
            match (&result, std::mem::replace(&mut was_failing, result.is_err())) {
                (Err(error), _) => tracing::error!(error, "no new task can start"),
                (Ok(()), true) => tracing::info!("the ledger can be written again"),
                _ => {}
            }
            let _ = events.send(Event::Written(result));
        }
    };
    std::thread::Builder::new().name("ledger".to_owned()).spawn(run).map(|_| sender)
}

fn commit(ledger: &mut LedgerFile, write: Write) -> Result<(), String> {
    #[cfg(feature = "crash-points")]
    let _points = crate::crash::Effect::LedgerWrite.begin();
    ledger.write(write).map_err(|error| error.to_string())
}
