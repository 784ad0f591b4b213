//! The calls that only look. They take no lock.

use volume::csi::wire::{
    Confirmed, ContentKind, GetCapacityRequest, GetCapacityResponse, ListSnapshotsRequest,
    ListSnapshotsResponse, ListVolumesRequest, ListVolumesResponse, Snapshot, SnapshotEntry,
    SnapshotSource, Topology, ValidateVolumeCapabilitiesRequest,
    ValidateVolumeCapabilitiesResponse, Volume, VolumeCondition, VolumeContentSource, VolumeEntry,
    VolumeSource, VolumeStatus,
};

use crate::disk::OpenDisk;
use crate::error::{Error, Result};
use crate::id::{Id, Kind};
use crate::item::Item;
use crate::manifest::Manifest;
use crate::plugin::Plugin;
use crate::request::{self, Access, DISK_PARAMETER, signed};

/// Keeps an answer far below the 4 MiB that gRPC clients take.
const LONGEST_PAGE: usize = 2000;

impl Plugin {
    /// Unfinished and damaged volumes are listed too, as abnormal.
    pub fn list_volumes(&self, request: &ListVolumesRequest) -> Result<ListVolumesResponse> {
        let entry = |item: Item<'_>, manifest: Option<Manifest>| {
            let trouble = item.ready().err().map(|error| error.to_string());
            let nodes = manifest.iter().flat_map(|manifest| manifest.attachments.keys());
            let status = VolumeStatus {
                published_node_ids: nodes.cloned().collect(),
                volume_condition: Some(VolumeCondition {
                    abnormal: trouble.is_some(),
                    message: trouble.unwrap_or_else(|| "ready".to_owned()),
                }),
            };
            let volume = Some(self.describe(item, manifest.as_ref()));
            Some(VolumeEntry { volume, status: Some(status) })
        };
        let (entries, next_token) =
            self.page(Kind::Volume, &request.starting_token, request.max_entries, entry)?;
        Ok(ListVolumesResponse { entries, next_token })
    }

    /// To a caller, one that is listed has been cut. So one that is being taken is left out. What a
    /// crash or damage has left is listed all the same, as not ready, since it takes space.
    pub fn list_snapshots(&self, request: &ListSnapshotsRequest) -> Result<ListSnapshotsResponse> {
        let matches = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        let entry = |item: Item<'_>, manifest: Option<Manifest>| {
            let snapshot = describe_snapshot(item.id, manifest.as_ref());
            let is_wanted = matches(&request.snapshot_id, &snapshot.snapshot_id)
                && matches(&request.source_volume_id, &snapshot.source_volume_id);
            // Its call may have ended since the manifest was read.
            let was_being_cut =
                !snapshot.ready_to_use && (self.is_busy(item.id.key) || item.ready().is_ok());
            (is_wanted && !was_being_cut).then_some(SnapshotEntry { snapshot: Some(snapshot) })
        };
        let (entries, next_token) =
            self.page(Kind::Snapshot, &request.starting_token, request.max_entries, entry)?;
        Ok(ListSnapshotsResponse { entries, next_token })
    }

    /// A token is the id that its page starts at, so paging skips and repeats nothing that stays.
    /// A disk that is away fails the whole list: it is not empty.
    fn page<T>(
        &self,
        kind: Kind,
        token: &str,
        max_entries: i32,
        entry: impl Fn(Item<'_>, Option<Manifest>) -> Option<T>,
    ) -> Result<(Vec<T>, String)> {
        let length = match usize::try_from(max_entries) {
            Ok(0) => LONGEST_PAGE,
            Ok(length) => length.min(LONGEST_PAGE),
            Err(_) => return Err(Error::invalid("max_entries", "is negative")),
        };
        let start = Id::parse(token).filter(|id| id.key.kind == kind);
        if start.is_none() && !token.is_empty() {
            return Err(Error::BadToken(token.to_owned()));
        }
        let mut items = Vec::new();
        for disk in &self.disks {
            items.extend(disk.open()?.items()?);
        }
        items.retain(|item| item.id.key.kind == kind && Some(item.id) >= start);
        items.sort_by_key(|item| item.id);

        let mut entries = Vec::new();
        for item in items {
            let manifest = match item.manifest() {
                Ok(None) => continue,
                Err(Error::Damaged { .. }) => None,
                manifest => manifest?,
            };
            match entry(item, manifest) {
                Some(_) if entries.len() == length => return Ok((entries, item.id.to_string())),
                entry => entries.extend(entry),
            }
        }
        Ok((entries, String::new()))
    }

    pub fn capacity(&self, request: &GetCapacityRequest) -> Result<GetCapacityResponse> {
        let disk = match self.disk_named(request::disk_name(&request.parameters)?) {
            Err(Error::NoSuchDisk(_) | Error::DiskAway { .. }) => None,
            disk => Some(disk?).filter(|disk| self.serves_any(*disk, &request.accessible_topology)),
        };
        let layout = Access::read_all(&request.volume_capabilities)
            .and_then(|uses| request::layout_for(&uses, self.has_images));
        let Some((disk, layout)) = disk.zip(layout.ok()) else { return Ok(Default::default()) };
        let free = signed(disk.free_bytes()?);
        Ok(GetCapacityResponse {
            available_capacity: free,
            maximum_volume_size: Some(free),
            minimum_volume_size: Some(signed(layout.least_bytes())),
        })
    }

    pub fn validate(
        &self,
        request: &ValidateVolumeCapabilitiesRequest,
    ) -> Result<ValidateVolumeCapabilitiesResponse> {
        request.volume_capabilities.first().ok_or(Error::Missing("a capability"))?;
        let item = match self.item(Id::requested(Kind::Volume, &request.volume_id)?) {
            // Unlike a deletion, this takes nothing for gone, and another node may have it.
            Err(Error::UnknownDisk(id)) => return Err(Error::NotFound(id.to_string())),
            item => item?,
        };
        let layout = item.ready()?.layout;
        let check = || {
            let (asked, actual) =
                (request::disk_name(&request.parameters)?, &item.disk.config.name);
            if request.parameters.contains_key(DISK_PARAMETER) && asked != actual {
                return Err(Error::invalid("the volume", format!("is on disk {actual:?}")));
            }
            Access::read_all(&request.volume_capabilities)?
                .iter()
                .try_for_each(|it| it.check(layout))
        };
        let confirmed = Confirmed {
            volume_context: request.volume_context.clone(),
            volume_capabilities: request.volume_capabilities.clone(),
            parameters: request.parameters.clone(),
        };
        let refusal = check().err().map(|error| error.to_string());
        Ok(ValidateVolumeCapabilitiesResponse {
            confirmed: refusal.is_none().then_some(confirmed),
            message: refusal.unwrap_or_default(),
        })
    }

    /// Whether the disk can be reached from one of these places, or none is named.
    pub(super) fn serves_any<'a>(
        &self,
        disk: OpenDisk<'_>,
        places: impl IntoIterator<Item = &'a Topology>,
    ) -> bool {
        let reach = model::Topology(disk.topology(&self.node_id));
        let mut places =
            places.into_iter().map(|it| model::Topology(it.segments.clone())).peekable();
        places.peek().is_none()
            || places
                .any(|it| reach.contains(&it) || it.contains(&model::Topology(self.topology())))
    }

    pub(super) fn describe(&self, item: Item<'_>, manifest: Option<&Manifest>) -> Volume {
        let disk = (DISK_PARAMETER.to_owned(), item.disk.config.name.clone());
        let layout = manifest.map(|it| ("layout".to_owned(), it.layout.name().to_owned()));
        let source =
            manifest.and_then(|it| Id::parse(it.source.as_ref()?)).map(|id| match id.key.kind {
                Kind::Snapshot => {
                    ContentKind::Snapshot(SnapshotSource { snapshot_id: id.to_string() })
                }
                Kind::Volume => ContentKind::Volume(VolumeSource { volume_id: id.to_string() }),
            });
        Volume {
            capacity_bytes: manifest.map_or(0, |manifest| signed(manifest.bytes)),
            volume_id: item.id.to_string(),
            volume_context: [disk].into_iter().chain(layout).collect(),
            content_source: source.map(|kind| VolumeContentSource { kind: Some(kind) }),
            accessible_topology: vec![Topology { segments: item.disk.topology(&self.node_id) }],
        }
    }
}

pub(super) fn describe_snapshot(id: Id, manifest: Option<&Manifest>) -> Snapshot {
    Snapshot {
        size_bytes: manifest.map_or(0, |manifest| signed(manifest.bytes)),
        snapshot_id: id.to_string(),
        source_volume_id: manifest.and_then(|it| it.source.clone()).unwrap_or_default(),
        creation_time: Some(manifest.map(|it| it.created_at).unwrap_or_default().into()),
        ready_to_use: manifest.is_some_and(|manifest| manifest.is_ready),
    }
}
