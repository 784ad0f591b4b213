//! Commands on snapshots. Only their plugin keeps a list of them.

use model::{Feature, OperationKind, PluginId, Properties, Secrets, VolumeKey};

use super::calls::overlaid;
use super::conflict;
use crate::admit::volume::{
    MAX_CSI_STRING_BYTES, MAX_EXTERNAL_ID_BYTES, check_map, check_secrets, check_text,
};
use crate::core::Core;
use crate::{Rejection, Reply};

impl Core {
    pub(in crate::core) fn create_snapshot(
        &mut self,
        key: &VolumeKey,
        mut name: String,
        parameters: Properties,
        secrets: Secrets,
    ) -> Result<Reply, Rejection> {
        let volume = self.find_volume(key)?;
        if name.is_empty() {
            name = format!("snapshot-{:032x}", self.new_id());
        }
        check_text("the snapshot's name", &name, MAX_CSI_STRING_BYTES)?;
        check_map("parameters", &parameters)?;
        check_secrets(&overlaid(&volume.spec.secrets, secrets.clone()))?;
        self.check_feature(&volume.spec.plugin, Feature::Snapshot, "snapshots")?;
        if !volume.is_ready() || volume.host().is_some() {
            return Err(conflict(key, "is not a CSI volume that is ready"));
        }
        self.check_queue(key)?;
        let kind = OperationKind::CreateSnapshot { name, parameters, secrets };
        let operation = self.open_step(1).add_operation(key, kind);
        Ok(Reply { volume: Some(key.clone()), operation, ..Reply::default() })
    }

    pub(in crate::core) fn delete_snapshot(
        &mut self,
        plugin: PluginId,
        snapshot: String,
        secrets: Secrets,
    ) -> Result<Reply, Rejection> {
        check_text("the snapshot's id", &snapshot, MAX_EXTERNAL_ID_BYTES)?;
        check_secrets(&secrets)?;
        self.check_plugin(&plugin)?;
        self.check_feature(&plugin, Feature::Snapshot, "snapshots")?;
        let kind = OperationKind::DeleteSnapshot { snapshot, secrets };
        let operation = self.open_step(1).add_operation_at(plugin, None, kind);
        Ok(Reply { operation: Some(operation), ..Reply::default() })
    }
}
