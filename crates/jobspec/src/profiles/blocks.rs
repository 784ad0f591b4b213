//! Profiles in HCL, with the blocks of a volume specification.

use model::{
    AccessMode, AttachmentMode, Capability, MountOptions, NamedProvider, Profile, Selector,
};

use super::Draft;
use crate::Diagnostics;
use crate::hcl1::Body;
use crate::volume;

/// The one `type` of resource provider that Mesos has.
const PROVIDER_TYPE: &str = "org.apache.mesos.rp.local.storage";

type Result<T> = std::result::Result<T, Diagnostics>;

pub(super) fn read(mut body: Body) -> Result<Vec<Draft>> {
    let (blocks, start) = (body.labelled_blocks("profile")?, body.location().clone());
    body.finish()?;
    // A file is empty for a moment whenever it is rewritten in place.
    if blocks.is_empty() {
        let error = start.error("there is no profile block");
        return Err(error
            .with_help(r#"to remove every profile, write {"profile_matrix": {}}"#)
            .into());
    }
    super::check_count(blocks.iter().map(|(_, block)| block.location()))?;
    blocks.into_iter().map(|(name, block)| profile(name, block)).collect()
}

fn profile(name: String, mut body: Body) -> Result<Draft> {
    let selector = match (body.string("plugin_id")?, body.list("plugin_ids")?) {
        (Some(id), None) => Ok(Selector::Plugin(id.into())),
        (None, Some(ids)) if !ids.is_empty() => {
            let provider =
                |id: String| NamedProvider { kind: PROVIDER_TYPE.into(), plugin: id.into() };
            Ok(Selector::Providers(ids.into_iter().map(provider).collect()))
        }
        (None, _) => Err(body.error("plugin_id", "is required, unless plugin_ids names some")),
        (Some(_), Some(_)) => {
            Err(body.error("plugin_ids", "cannot be set together with plugin_id"))
        }
    };
    let mut capabilities = body.blocks("capability")?.into_iter();
    let named = capabilities.next().map(volume::capability).transpose()?.unwrap_or_default();
    if let Some(second) = capabilities.next() {
        return Err(second.location().error("a profile has only one capability").into());
    }
    let access = AccessMode::ALL.into_iter().find(|mode| mode.name() == named.access_mode);
    let attachment =
        AttachmentMode::ALL.into_iter().find(|mode| mode.name() == named.attachment_mode);
    let capability = Capability {
        access: access.unwrap_or(AccessMode::SingleNodeWriter),
        attachment: attachment.unwrap_or(AttachmentMode::FileSystem),
    };
    let options =
        body.block("mount_options")?.map(volume::mount_options).transpose()?.unwrap_or_default();
    let fs_type = Some(options.fs_type).filter(|name| !name.is_empty());
    let mount_options = MountOptions { fs_type, flags: options.mount_flags };
    let (parameters, location) = (body.map("parameters")?, body.location().clone());
    // A misspelt key is the likelier cause of a missing one.
    body.finish()?;
    let profile =
        Profile { name: name.into(), selector: selector?, capability, mount_options, parameters };
    Ok(Draft { profile, location })
}
