//! Tells an allocation's node whose ephemeral disk it starts with, and relays one from another node.

use model::acl::SecretHash;
use model::call::{Failure, FailureKind, Output, Request};
use model::disk::{Bookmark, Heritage};
use model::{AllocId, NodeId};
use rpc::{Call, Caller};
use tokio::sync::mpsc::Sender;

use crate::Handle;

impl Handle {
    pub(crate) fn bequeath(
        &self,
        asker: (NodeId, Option<SecretHash>),
        alloc: AllocId,
        resume: Option<Bookmark>,
    ) -> Caller {
        let (caller, Call { output, .. }) = Call::new(Request::Inherit { alloc, resume: None });
        let server = self.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = server.answer_heir(asker, alloc, resume, &output) => {}
                () = output.closed() => {}
            }
        });
        caller
    }

    /// `None` if it is cut short. The heir then asks again.
    async fn answer_heir(
        &self,
        (node, secret): (NodeId, Option<SecretHash>),
        alloc: AllocId,
        resume: Option<Bookmark>,
        output: &Sender<Output>,
    ) -> Option<()> {
        let (mut states, mut told) = (self.watch(), None);
        loop {
            self.term()?;
            let state = states.borrow_and_update().clone();
            let is_node = state.node(node).is_some_and(|known| known.secret_hash == secret);
            let heir = state
                .allocation(alloc)
                .filter(|it| is_node && it.node == node && it.holds_resources());
            let Some(heritage) = heir.map(|heir| state.heritage(heir)) else {
                let refusal =
                    Failure::new(FailureKind::Forbidden, "the allocation is not this node's");
                return output.send(Output::Failed(refusal)).await.ok();
            };
            if told.replace(heritage.clone()).as_ref() != Some(&heritage) {
                output.send(Output::Heritage(heritage.clone())).await.ok()?;
            }
            match heritage {
                Heritage::Awaited(_) => states.changed().await.ok()?,
                Heritage::Nothing(_) | Heritage::Here(_) => return Some(()),
                Heritage::Elsewhere(from, holder) => {
                    let mut source = self.call(holder, Request::SendDisk { alloc: from, resume });
                    loop {
                        output.send(source.output.recv().await?).await.ok()?;
                    }
                }
            }
        }
    }
}
