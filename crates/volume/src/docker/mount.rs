//! Mounting and unmounting. The plugin counts the IDs that it is given, and mounts once for them all.

use std::path::{Path, PathBuf};

use model::Properties;
use model::controller::{Code, Fault};
use model::protocol::MountTerms;
use serde_json::json;

use super::Client;
use super::controller::{Recipe, check_use, unknown};
use super::exchange::{Exchange, Outcome};
use crate::limits::present;
use crate::redact::Confidences;

/// A code that leaves no doubt, so that the next call is not taken for a repeat.
const REFUSED: Code = Code::FailedPrecondition;

impl Client {
    /// Returns where the host has the volume, which need not be a mount point. `is_repeat` says that
    /// an earlier Mount with this `id` may have had its effect.
    ///
    /// A volume that Tentpeg created and the plugin has forgotten, as rclone does when it is killed,
    /// is created again with the same options.
    pub async fn mount(
        &self,
        name: &str,
        id: &str,
        terms: &MountTerms,
        is_repeat: bool,
    ) -> Result<PathBuf, Fault> {
        check_use(terms.usage.capability.attachment, &terms.usage.mount_options)?;
        let confidences = Confidences::of_terms(terms);
        let mut exchange = Exchange::new(&self.address, self.deadline, confidences);
        // Some plugins would make it at the Mount, without its options.
        if Recipe::from_context(&terms.context).is_some_and(|recipe| recipe.is_on_first_use) {
            exchange.create_unless_there(name, terms).await?;
        }
        let reply = match exchange.mount(name, id).await? {
            Ok(reply) => reply,
            Err(_) if matches!(exchange.look_up(name).await, Ok(None)) => {
                exchange.remind(name, terms).await?;
                exchange.mount(name, id).await?.map_err(|it| it.into_fault(REFUSED))?
            }
            Err(refusal) => {
                if is_repeat && let Some(path) = exchange.mounted_at(name).await? {
                    return Ok(path);
                }
                // The plugin may be counting the ID all the same, and would refuse it again for that.
                let _ = exchange.unmount(name, id).await;
                return Err(refusal.into_fault(REFUSED));
            }
        };
        let path = match reply.mountpoint.filter(|path| path != Path::new("")) {
            Some(path) => path,
            None => present("Mountpoint", exchange.path_of(name).await?)?,
        };
        exchange.on_host(path.clone()).await?.ok_or_else(|| {
            let message = format!(
                "the plugin has the volume at {} in a mount namespace of its own, and that mount \
                 does not propagate to the host",
                path.display()
            );
            Fault::new(Code::FailedPrecondition, message)
        })
    }

    /// `is_repeat` says that the plugin may not be counting this `id`, and `is_shared` that another
    /// may be keeping the volume mounted.
    ///
    /// `mountpoint` is what [`Self::mount`] returned, if that is known. A plugin that has died and
    /// forgotten the volume will never remove its dead mount there, so this does.
    pub async fn unmount(
        &self,
        name: &str,
        id: &str,
        mountpoint: Option<&Path>,
        terms: Option<&MountTerms>,
        is_repeat: bool,
        is_shared: bool,
    ) -> Result<(), Fault> {
        let mut exchange =
            Exchange::new(&self.address, self.deadline, Confidences::of_earlier(terms));
        let Err(refusal) = exchange.unmount(name, id).await? else { return Ok(()) };
        if exchange.look_up(name).await?.is_none() {
            return match mountpoint {
                Some(path) => exchange.clear_if_dead(path.to_owned()).await,
                None => Ok(()),
            };
        }
        if (is_repeat && is_shared) || exchange.mounted_at(name).await?.is_none() {
            return Ok(());
        }
        Err(refusal.into_fault(REFUSED))
    }
}

impl Exchange<'_> {
    async fn mount(&mut self, name: &str, id: &str) -> Result<Outcome, Fault> {
        self.post("VolumeDriver.Mount", json!({ "Name": name, "ID": id })).await
    }

    async fn unmount(&mut self, name: &str, id: &str) -> Result<Outcome, Fault> {
        self.post("VolumeDriver.Unmount", json!({ "Name": name, "ID": id })).await
    }

    /// In the plugin's terms. Some plugins name a path whether or not it is mounted.
    async fn path_of(&mut self, name: &str) -> Result<Option<PathBuf>, Fault> {
        let is_given = |path: &PathBuf| path != Path::new("");
        let reply = self.post("VolumeDriver.Path", json!({ "Name": name })).await?;
        match reply.ok().and_then(|reply| reply.mountpoint).filter(is_given) {
            Some(path) => Ok(Some(path)),
            None => Ok(self.look_up(name).await?.and_then(|it| it.mountpoint).filter(is_given)),
        }
    }

    async fn mounted_at(&mut self, name: &str) -> Result<Option<PathBuf>, Fault> {
        let Some(path) = self.path_of(name).await? else { return Ok(None) };
        let Some(path) = self.on_host(path).await? else { return Ok(None) };
        Ok(self.is_mounted(name, path.clone()).await?.then_some(path))
    }

    async fn create_unless_there(&mut self, name: &str, terms: &MountTerms) -> Result<(), Fault> {
        if self.look_up(name).await?.is_some() {
            return Ok(());
        }
        match self.create(name, &Properties::new(), &terms.secrets).await? {
            // Another node may have been quicker.
            Err(refusal) if self.look_up(name).await?.is_none() => Err(refusal.into_fault(REFUSED)),
            _ => Ok(()),
        }
    }

    async fn remind(&mut self, name: &str, terms: &MountTerms) -> Result<(), Fault> {
        let recipe = Recipe::from_context(&terms.context).ok_or_else(|| unknown(name))?;
        tracing::warn!(volume = name, address = %self.address, "creating again a volume that its plugin forgot");
        if let Some(path) = recipe.mountpoint
            && let Some(path) = self.on_host(path).await?
        {
            self.clear_if_dead(path).await?;
        }
        let created = self.create(name, &recipe.options, &terms.secrets).await?;
        created.map(drop).map_err(|refusal| refusal.into_fault(REFUSED))
    }
}
