//! Storage profiles and pools.

use std::sync::Arc;

use model::Profile;

use crate::core::Core;
use crate::stored::Record;
use crate::{Import, Rejection, Reply, ReservationKey, admit_profile};

impl Core {
    pub(in crate::core) fn apply_profiles(&mut self, set: Vec<Profile>) -> Result<(), Rejection> {
        let old = self.state().clone();
        let set = admit_profile::check_set(&old, set)?;
        if old.has_applied_profiles() && *old.pools().profiles == set {
            return Ok(());
        }
        for profile in old.profiles().filter(|it| !set.contains_key(&it.name)) {
            if old.has_applied_profiles() {
                self.step(1).put(Record::Meaning(profile.clone()));
            }
        }
        self.step(1).put(Record::Profiles(Arc::new(set)));
        Ok(())
    }

    pub(in crate::core) fn reserve(&self, key: ReservationKey, _: u64) -> Result<Reply, Rejection> {
        Err(Rejection::StorageNotFound { what: format!("pool {:?}", key.profile) })
    }

    pub(in crate::core) fn unreserve(
        &self,
        key: ReservationKey,
        _: Option<u64>,
    ) -> Result<Reply, Rejection> {
        Err(Rejection::StorageNotFound { what: format!("pool {:?}", key.profile) })
    }

    pub(in crate::core) fn import_volume(&self, import: Import) -> Result<Reply, Rejection> {
        Err(Rejection::StorageNotFound { what: format!("volume {:?}", import.external_id) })
    }
}
