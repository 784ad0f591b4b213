//! Sends an ended allocation's ephemeral disk towards its successor.

use model::AllocId;
use model::call::{Failure, FailureKind, Output};
use model::disk::Bookmark;
use reconcile::{Refusal, Standing};
use tokio::sync::mpsc::Sender;

use super::{Handle, internal, refused};
use crate::ephemeral::{Error, Estate, Packer};

impl Handle {
    pub(super) async fn send_disk(
        &self,
        alloc: AllocId,
        resume: Option<Bookmark>,
        output: &Sender<Output>,
    ) -> Result<(), Failure> {
        self.observed(alloc).await.map_err(|failure| match failure.kind {
            FailureKind::NotFound => internal(Error::Gone(alloc)),
            _ => failure,
        })?;
        if self.planner().read(|core| core.standing(alloc)).map_err(refused)? != Standing::Ended {
            return Err(refused(Refusal::NotEnded));
        }
        let estate = Estate { allocs: self.host().layout.allocs(), alloc };
        self.check_unused(estate.clone()).await?;
        let mut packer = self.on_disk(move || Packer::new(&estate, resume)).await?;
        loop {
            let parcel;
            (parcel, packer) = self.on_disk(move || Ok((packer.pack()?, packer))).await?;
            let is_last = parcel.next.is_none();
            if output.send(Output::Parcel(parcel)).await.is_err() || is_last {
                return Ok(());
            }
        }
    }

    /// A restored server may ask for a disk that an allocation which it has forgotten is running on.
    async fn check_unused(&self, estate: Estate) -> Result<(), Failure> {
        let Some(heir) = self.on_disk(move || estate.heir()).await? else { return Ok(()) };
        match self.planner().read(|core| core.standing(heir)) {
            Ok(Standing::Ended) | Err(Refusal::NoSuchAlloc) => Ok(()),
            Ok(_) => Err(internal(Error::InUse(heir))),
            Err(refusal) => Err(refused(refusal)),
        }
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Error> + Clone + Send + 'static,
    ) -> Result<T, Failure> {
        self.blocking(|_| linux::apart(work)).await?.map_err(internal)
    }
}
