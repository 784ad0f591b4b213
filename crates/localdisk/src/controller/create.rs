//! Making, growing and deleting volumes and snapshots.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;

use linux::{ByteLock, Context};
use volume::csi::wire::{
    ContentKind, ControllerExpandVolumeRequest, ControllerExpandVolumeResponse,
    CreateSnapshotRequest, CreateSnapshotResponse, CreateVolumeRequest, CreateVolumeResponse,
};

use super::Cancellation;
use super::list::describe_snapshot;
use crate::disk::OpenDisk;
use crate::error::{Error, Result};
use crate::id::{Id, Key, Kind};
use crate::item::{Item, Use};
use crate::manifest::{Layout, Manifest};
use crate::plugin::Plugin;
use crate::request::{self, Access, SizeRange, required, signed};
use crate::{pause, programs};

impl Plugin {
    pub fn create_volume(
        &self,
        request: &CreateVolumeRequest,
        cancellation: &Cancellation,
    ) -> Result<CreateVolumeResponse> {
        let name = required("a name", &request.name)?;
        request.volume_capabilities.first().ok_or(Error::Missing("a capability"))?;
        let uses = Access::read_all(&request.volume_capabilities)?;
        let size = SizeRange::read(request.capacity_range.as_ref())?;
        request::refuse_unknown(&request.mutable_parameters, &[])?;
        let disk_name = request::disk_name(&request.parameters)?;
        let source = source_of(request)?;

        let key = Key::of(Kind::Volume, name);
        let _turn = self.turn(key, name)?;
        let disk = self.disk_named(disk_name).map_err(Error::or_elsewhere)?;
        let places = request.accessibility_requirements.iter().flat_map(|it| &it.requisite);
        let is_in_place = self.serves_any(disk, places);
        let (_lock, existing) = self.take_name(disk, key, name)?;
        if let Some((item, manifest)) = existing {
            if !is_in_place {
                let difference = "has that name already, outside the topology".to_owned();
                return Err(Error::Differs { id: item.id, difference });
            }
            check_is_same(item.id, &manifest, size, source, &uses)?;
            return Ok(CreateVolumeResponse { volume: Some(self.describe(item, Some(&manifest))) });
        } else if !is_in_place {
            return Err(Error::WrongTopology(disk_name.to_owned()));
        }

        let item = Item { disk, id: Id::new(disk.id, key) };
        let manifest = if let Some(source) = source {
            let source = self.hold(source).map_err(Error::or_elsewhere)?;
            let original = source.ready()?;
            uses.iter().try_for_each(|access| access.check(original.layout))?;
            let manifest = copy_of(&original, item.id, name, size.at_least(original.bytes)?);
            make(item, manifest, |data| self.copy(&source, &original, item, data, cancellation))?
        } else {
            let layout = request::layout_for(&uses, self.has_images)?;
            let bytes = size.for_empty(layout)?;
            make(item, Manifest::new(item.id, name, layout, bytes), |data| {
                if layout != Layout::Directory {
                    item.extend(data, bytes)?;
                }
                programs::format(layout, &item.image(), data)
            })?
        };
        Ok(CreateVolumeResponse { volume: Some(self.describe(item, Some(&manifest))) })
    }

    pub fn create_snapshot(
        &self,
        request: &CreateSnapshotRequest,
        cancellation: &Cancellation,
    ) -> Result<CreateSnapshotResponse> {
        let name = required("a name", &request.name)?;
        let source = Id::requested(Kind::Volume, &request.source_volume_id)?;
        request::refuse_unknown(&request.parameters, &[])?;

        let key = Key::of(Kind::Snapshot, name);
        let _turn = self.turn(key, name)?;
        let disk = self.item(source)?.disk;
        let (_lock, existing) = self.take_name(disk, key, name)?;
        let (item, manifest) = if let Some((item, manifest)) = existing {
            check_is_same(item.id, &manifest, SizeRange::read(None)?, Some(source), &[])?;
            (item, manifest)
        } else {
            let (item, source) = (Item { disk, id: Id::new(disk.id, key) }, self.hold(source)?);
            let original = source.ready()?;
            let manifest = copy_of(&original, item.id, name, original.bytes);
            let copy = |data: &File| self.copy(&source, &original, item, data, cancellation);
            (item, make(item, manifest, copy)?)
        };
        Ok(CreateSnapshotResponse { snapshot: Some(describe_snapshot(item.id, Some(&manifest))) })
    }

    pub fn delete(&self, kind: Kind, id: &str) -> Result<()> {
        let item = match Id::requested(kind, id) {
            Err(Error::NotFound(_)) => return Ok(()),
            id => self.hold(id?),
        };
        let item = match item {
            // Nothing says which node has a snapshot, so each is asked to delete it.
            Err(Error::UnknownDisk(id)) if kind == Kind::Snapshot && self.surely_lacks(id) => {
                return Ok(());
            }
            item => item?,
        };
        let Some(manifest) = item.manifest()? else { return Ok(()) };
        if let Some(node) = manifest.attachments.keys().next() {
            return Err(Error::Attached { id: item.id, node: node.clone() });
        }
        if !self.devices(item.id)?.is_empty() {
            return Err(Error::Held(item.id));
        }
        item.remove(manifest.layout)?;
        tracing::info!(volume = %item.id, "deleted {:?}", manifest.name);
        Ok(())
    }

    pub fn expand(
        &self,
        request: &ControllerExpandVolumeRequest,
    ) -> Result<ControllerExpandVolumeResponse> {
        let range = request.capacity_range.as_ref().ok_or(Error::Missing("a capacity"))?;
        let size = SizeRange::read(Some(range))?;
        let item = self.hold(Id::requested(Kind::Volume, &request.volume_id)?)?;
        let before = item.ready()?;
        Access::check_if_given(request.volume_capability.as_ref(), before.layout)?;
        let after = Manifest { bytes: size.at_least(before.bytes)?, ..before.clone() };
        if after.bytes > before.bytes {
            item.disk.reserve(after.bytes - before.bytes, || item.save(&after))?;
            pause::at("expansion-reserved");
        }
        let is_image = after.layout != Layout::Directory;
        if is_image {
            let image = item.open(after.layout, Use::Write)?;
            item.extend(&image, after.bytes).inspect_err(|_| drop(item.save(&before)))?;
        }
        Ok(ControllerExpandVolumeResponse {
            capacity_bytes: signed(after.bytes),
            // Staging grows it anyway.
            node_expansion_required: is_image && !after.attachments.is_empty(),
        })
    }

    /// Locks a name, and finds what has it. What a crash left unfinished is thrown away.
    fn take_name<'a>(
        &self,
        disk: OpenDisk<'a>,
        key: Key,
        name: &str,
    ) -> Result<(ByteLock, Option<(Item<'a>, Manifest)>)> {
        let lock = disk.try_lock(key)?.ok_or_else(|| Error::Busy(name.to_owned()))?;
        while let Some(item) = disk.find(key)? {
            match item.manifest()? {
                Some(manifest) if manifest.is_ready => {
                    return Ok((lock, Some((item, item.ready()?))));
                }
                Some(unfinished) => item.remove(unfinished.layout)?,
                None => item.remove(Layout::Raw)?,
            }
        }
        for other in self.disks.iter().filter(|other| other.last_id() != Some(disk.id)) {
            if let Some(id) = other.glance(move |it| Ok(it.find(key)?.map(|it| it.id))).flatten() {
                let difference = format!("has that name, on disk {:?}", other.config.name);
                return Err(Error::Differs { id, difference });
            }
        }
        Ok((lock, None))
    }
}

fn source_of(request: &CreateVolumeRequest) -> Result<Option<Id>> {
    let Some(source) = &request.volume_content_source else { return Ok(None) };
    match source.kind.as_ref().ok_or(Error::Missing("a snapshot or a volume to copy"))? {
        ContentKind::Snapshot(it) => Id::requested(Kind::Snapshot, &it.snapshot_id).map(Some),
        ContentKind::Volume(it) => Id::requested(Kind::Volume, &it.volume_id).map(Some),
    }
}

fn check_is_same(
    id: Id,
    existing: &Manifest,
    size: SizeRange,
    source: Option<Id>,
    uses: &[Access],
) -> Result<()> {
    let difference = if !size.contains(existing.bytes) {
        format!("{} bytes", existing.bytes)
    } else if existing.source != source.map(|source| source.to_string()) {
        "another source".to_owned()
    } else if uses.iter().any(|access| access.check(existing.layout).is_err()) {
        format!("the layout {}", existing.layout.name())
    } else {
        return Ok(());
    };
    Err(Error::Differs { id, difference: format!("has that name already, and {difference}") })
}

fn copy_of(original: &Manifest, id: Id, name: &str, bytes: u64) -> Manifest {
    Manifest {
        grown_to: original.grown_to,
        may_be_half_grown: original.may_be_half_grown,
        source: Some(original.id.clone()),
        ..Manifest::new(id, name, original.layout, bytes)
    }
}

/// Reserves the space, has `fill` write the new and locked data, and only then calls it ready.
fn make(
    item: Item<'_>,
    mut manifest: Manifest,
    fill: impl FnOnce(&File) -> Result<()>,
) -> Result<Manifest> {
    item.disk.reserve(manifest.bytes, || item.save(&manifest))?;
    pause::at("reserved");
    if let Err(error) = write_data(item, &manifest, fill) {
        // If this fails too it stays listed, and the next call for the name removes it.
        let _ = item.remove(manifest.layout);
        return Err(error);
    }
    pause::at("filled");
    manifest.is_ready = true;
    item.save(&manifest)?;
    pause::at("ready");
    tracing::info!(volume = %item.id, "created {:?} with {} bytes", manifest.name, manifest.bytes);
    Ok(manifest)
}

fn write_data(
    item: Item<'_>,
    manifest: &Manifest,
    fill: impl FnOnce(&File) -> Result<()>,
) -> Result<()> {
    let path = item.data(manifest.layout);
    if manifest.layout == Layout::Directory {
        fs::create_dir(&path).context("create", &path)?;
        let directory = item.lock(manifest.layout, Use::Write)?;
        fill(&directory)?;
        return Ok(rustix::fs::syncfs(&directory).context("sync", &path)?);
    }
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&path)
        .context("create", &path)?;
    let image = item.lock(manifest.layout, Use::Write)?;
    fill(&image)?;
    if item.id.key.kind == Kind::Volume {
        item.fill_holes(&image)?;
        item.extend(&image, manifest.bytes)?;
    }
    Ok(image.sync_all().context("sync", &path)?)
}
