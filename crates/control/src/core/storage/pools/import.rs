//! Makes a volume of one that a provider already had.

use model::controller::Shape;
use model::{OperationKind, Origin, PoolTie, Volume, VolumeHandle, VolumeKind, VolumeSpec};

use crate::admit::volume::MAX_CSI_STRING_BYTES;
use crate::core::Core;
use crate::core::storage::{conflict, title};
use crate::{Import, ImportTerms, Rejection, Reply, admit};

impl Core {
    pub(in crate::core) fn import_volume(&mut self, import: Import) -> Result<Reply, Rejection> {
        let (state, Import { provider, external_id, volume: key, terms }) = (self.state(), import);
        let what =
            format!("pre-existing volume {external_id:?} of {}", state.name_provider(&provider));
        let handle = VolumeHandle { plugin: provider.plugin.clone(), id: external_id };
        if let Some(other) = state.owner_of(handle.clone(), None) {
            let reason = format!("is already {}", title(&other.volume.spec.key));
            return Err(Rejection::Conflict { what, reason });
        }
        let listing = state.pools().provider(&provider).map(|provider| &provider.listing);
        let found = listing.and_then(|it| Some((it.volumes.get(&handle.id)?.clone(), it.index)));
        let Some((backing, listed_at)) = found else {
            return Err(Rejection::StorageNotFound { what });
        };
        // A volume is listed as soon as it is made, which can be long before its create is answered.
        if let Some(create) = state.pending_at(&provider.plugin).find(|it| {
            it.kind == OperationKind::Create
                && it.controller.is_some()
                && it.stamps.create_index <= listed_at
        }) {
            let reason = format!("may be the one that operation {} is creating", create.id.short());
            return Err(Rejection::Conflict { what, reason });
        }
        if state.volume(&key).is_some() {
            return Err(conflict(&key, "already exists"));
        }
        let (profile, shape) = match terms {
            ImportTerms::AsItIs(it) => (None, Shape { capabilities: vec![it], ..Shape::default() }),
            ImportTerms::Profile(name) => {
                let what = format!("storage profile {name:?}");
                let Some(profile) = state.profile(&name).cloned() else {
                    return Err(Rejection::StorageNotFound { what });
                };
                if !profile.selector.selects(&provider.plugin) {
                    return Err(Rejection::invalid(
                        &what,
                        format!("is not for plugin {:?}", provider.plugin),
                    ));
                }
                (Some(profile.clone()), profile.shape())
            }
        };
        let spec = VolumeSpec {
            key: key.clone(),
            name: key.id[..key.id.floor_char_boundary(MAX_CSI_STRING_BYTES)].to_owned(),
            kind: VolumeKind::Csi,
            plugin: provider.plugin,
            size: Default::default(),
            capabilities: shape.capabilities,
            mount_options: shape.mount_options,
            parameters: shape.parameters,
            secrets: Default::default(),
            topology: Default::default(),
            content: None,
        };
        admit::volume::check_spec(state, &spec)?;

        profile.iter().for_each(|profile| self.fix_meaning(profile));
        let mut step = self.open_step(2);
        let stamps = step.created();
        step.put_volume(Volume {
            spec,
            backing: Some(backing),
            home: Some(provider.node),
            origin: if profile.is_some() { Origin::Unvalidated } else { Origin::Registered },
            is_being_deleted: false,
            grows_on_nodes: false,
            pool: Some(PoolTie {
                profile: profile.as_ref().map(|it| it.name.clone()),
                owner: None,
            }),
            stamps,
        });
        let operation = profile.and_then(|_| step.add_operation(&key, OperationKind::Validate));
        self.volume_changed(&key);
        Ok(Reply { volume: Some(key), operation, ..Reply::default() })
    }
}
