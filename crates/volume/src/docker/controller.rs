//! A Docker plugin in the part of a CSI controller.

use std::path::PathBuf;

use model::controller::{Answer, Call, Code, Fault, Listed, Page, Shape};
use model::protocol::MountTerms;
use model::{
    AccessMode, AttachmentMode, Backing, Capability, Feature, MountOptions, NodeId, PluginFacts,
    Properties, Secrets, Topology, Usage,
};
use serde_json::{Value, json};

use super::Client;
use super::exchange::{Exchange, Outcome};
use crate::redact::Confidences;
use crate::{PROBE_DEADLINE, limits};

/// What it takes to create a volume again on a plugin that has forgotten it. It is kept in the
/// volume's context, so these keys are part of a stored format.
pub(super) struct Recipe {
    pub options: Properties,
    /// Where the plugin said that it would mount the volume.
    pub mountpoint: Option<PathBuf>,
    /// Nobody has created the volume beforehand.
    pub is_on_first_use: bool,
}

/// The terms of a volume that is created when it is first mounted. Nothing says which of its
/// options are secrets, so all are taken to be.
pub fn terms_on_first_use(options: Properties) -> MountTerms {
    let (access, attachment) = (AccessMode::SingleNodeMultiWriter, AttachmentMode::FileSystem);
    let capability = Capability { access, attachment };
    let context = [(Recipe::VERSION_KEY, Recipe::VERSION), (Recipe::FIRST_USE_KEY, "")];
    MountTerms {
        usage: Usage { capability, read_only: false, mount_options: MountOptions::default() },
        context: context.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
        publish_context: Properties::new(),
        secrets: Secrets(options),
        grow_to: 0,
    }
}

impl Recipe {
    const VERSION_KEY: &str = "docker.recipe";
    const VERSION: &str = "1";
    const OPTION_PREFIX: &str = "docker.option.";
    const MOUNTPOINT_KEY: &str = "docker.mountpoint";
    const FIRST_USE_KEY: &str = "docker.first_use";

    /// `None` for a volume that was made by someone else, and only registered.
    pub fn from_context(context: &Properties) -> Option<Self> {
        context.get(Self::VERSION_KEY).filter(|version| *version == Self::VERSION)?;
        let options = context.iter().filter_map(|(key, value)| {
            Some((key.strip_prefix(Self::OPTION_PREFIX)?.to_owned(), value.clone()))
        });
        let mountpoint = context.get(Self::MOUNTPOINT_KEY).map(PathBuf::from);
        let is_on_first_use = context.contains_key(Self::FIRST_USE_KEY);
        Some(Self { options: options.collect(), mountpoint, is_on_first_use })
    }

    fn into_context(self) -> Result<Properties, Fault> {
        let options = self.options.into_iter();
        let mut context: Properties =
            options.map(|(key, value)| (format!("{}{key}", Self::OPTION_PREFIX), value)).collect();
        context.insert(Self::VERSION_KEY.into(), Self::VERSION.into());
        if let Some(path) = self.mountpoint.filter(|path| path.is_absolute()) {
            let path = limits::text("Mountpoint", path.display().to_string())?;
            context.insert(Self::MOUNTPOINT_KEY.into(), path);
        }
        Ok(context)
    }
}

impl Client {
    /// `None` if the plugin is for something other than volumes. One of local scope has
    /// [`Feature::Topology`].
    pub async fn probe(&self, node: NodeId) -> Result<Option<PluginFacts>, Fault> {
        let mut exchange = Exchange::new(&self.address, PROBE_DEADLINE, Confidences::default());
        let activated = exchange.post("Plugin.Activate", Value::Null).await?;
        let activated = activated.map_err(|refusal| refusal.into_fault(Code::Unavailable))?;
        if !activated.implements.unwrap_or_default().iter().any(|it| it == "VolumeDriver") {
            return Ok(None);
        }
        // The method is optional, and any scope but "global" means local.
        let reply = exchange.post("VolumeDriver.Capabilities", json!({})).await?;
        let scope = reply.ok().and_then(|reply| reply.capabilities?.scope);
        let is_local = !scope.is_some_and(|scope| scope.eq_ignore_ascii_case("global"));
        let always = [
            Feature::Controller,
            Feature::CreateDelete,
            Feature::ListVolumes,
            Feature::SingleNodeMultiWriter,
        ];
        Ok(Some(PluginFacts {
            provider: "docker".into(),
            features: always.into_iter().chain(is_local.then_some(Feature::Topology)).collect(),
            node_id: node.to_string(),
            topology: Topology::of_node(node),
            ..PluginFacts::default()
        }))
    }

    /// A volume's id is its name. Its parameters and its secrets together are its options. The
    /// protocol has no sizes, so a size is neither asked for nor known.
    pub async fn call(&self, call: &Call, facts: &PluginFacts) -> Result<Answer, Fault> {
        let mut exchange = Exchange::new(&self.address, self.deadline, Confidences::of_call(call));
        match call {
            Call::Create { content: Some(_), .. } => Err(lacks("clone or restore a volume")),
            Call::Create { name, shape, secrets, topology, .. } => {
                check(shape)?;
                let required = &topology.required;
                if !required.is_empty() && !required.iter().any(|it| it.contains(&facts.topology)) {
                    return Err(lacks("place a volume by topology"));
                }
                let created = exchange.create(name, &shape.parameters, secrets).await?;
                let mountpoint = match (created, exchange.look_up(name).await?) {
                    // A refusal may only mean that an earlier try has made it.
                    (_, Some(volume)) => volume.mountpoint,
                    (Ok(_), None) => None,
                    (Err(refusal), None) => return Err(refusal.into_fault(Code::Invalid)),
                };
                let options = shape.parameters.clone();
                let recipe = Recipe { options, mountpoint, is_on_first_use: false };
                let context = recipe.into_context()?;
                Ok(Answer::Volume(Backing { context, ..backing(name.clone(), facts) }))
            }
            Call::Validate { volume, shape, .. } => {
                check(shape)?;
                exchange.look_up(volume).await?.ok_or_else(|| unknown(volume))?;
                Ok(Answer::Volume(backing(volume.clone(), facts)))
            }
            Call::Delete { volume, .. } => {
                match exchange.post("VolumeDriver.Remove", json!({ "Name": volume })).await? {
                    Err(refusal) if exchange.look_up(volume).await?.is_some() => {
                        Err(refusal.into_fault(Code::FailedPrecondition))
                    }
                    _ => Ok(Answer::Done),
                }
            }
            Call::ListVolumes { page } => {
                let list = exchange.post("VolumeDriver.List", json!({})).await?;
                let list = list.map_err(|refusal| refusal.into_fault(Code::Internal))?;
                let names = list.volumes.into_iter().flatten().map(|volume| volume.name);
                page_of(names.collect(), page, facts)
            }
            Call::Attach { .. } => Ok(Answer::Attached { publish_context: Properties::new() }),
            Call::Detach { .. } => Ok(Answer::Done),
            Call::Expand { .. } => Err(lacks("grow a volume")),
            Call::Capacity { .. } => Err(lacks("tell its capacity")),
            Call::CreateSnapshot { .. }
            | Call::DeleteSnapshot { .. }
            | Call::ListSnapshots { .. } => Err(lacks("keep snapshots")),
        }
    }
}

impl Exchange<'_> {
    pub(super) async fn create(
        &mut self,
        name: &str,
        options: &Properties,
        secrets: &Secrets,
    ) -> Result<Outcome, Fault> {
        let options: Properties = options.clone().into_iter().chain(secrets.0.clone()).collect();
        self.post("VolumeDriver.Create", json!({ "Name": name, "Opts": options })).await
    }
}

fn check(shape: &Shape) -> Result<(), Fault> {
    shape.capabilities.iter().try_for_each(|it| check_use(it.attachment, &shape.mount_options))
}

/// Refuses what the protocol has no way to pass on.
pub(super) fn check_use(attachment: AttachmentMode, options: &MountOptions) -> Result<(), Fault> {
    if attachment == AttachmentMode::BlockDevice {
        return Err(lacks("provide a block device"));
    }
    if *options != MountOptions::default() {
        return Err(lacks("take mount_options; give the volume parameters instead"));
    }
    Ok(())
}

fn lacks(ability: &str) -> Fault {
    Fault::new(Code::Unimplemented, format!("a Docker volume plugin cannot {ability}"))
}

pub(super) fn unknown(name: &str) -> Fault {
    Fault::new(Code::NotFound, format!("the plugin has no volume {name:?}"))
}

fn backing(name: String, facts: &PluginFacts) -> Backing {
    let home = facts.has(Feature::Topology).then(|| facts.topology.clone());
    Backing { external_id: name, topologies: home.into_iter().collect(), ..Backing::default() }
}

/// A page's token is the first name on it.
fn page_of(mut names: Vec<String>, page: &Page, facts: &PluginFacts) -> Result<Answer, Fault> {
    names.sort();
    names.dedup();
    let mut names = names.into_iter().skip_while(|name| *name < page.token);
    let size = if page.size == 0 { usize::MAX } else { page.size as usize };
    let entries = names.by_ref().take(size).map(|name| {
        Ok(Listed { backing: backing(limits::id("Name", name)?, facts), attached_nodes: vec![] })
    });
    let entries = entries.collect::<Result<_, Fault>>()?;
    Ok(Answer::Volumes { entries, next_token: names.next().unwrap_or_default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recipe_of_the_first_format_is_read() {
        let context = serde_json::from_slice(&testkit::sample("docker-recipe-v1.json")).unwrap();
        let recipe = Recipe::from_context(&context).unwrap();
        assert_eq!(recipe.options, Properties::from([("size".into(), "10".into())]));
        assert_eq!(recipe.mountpoint, Some("/mnt/data".into()));
        assert!(!recipe.is_on_first_use);
    }
}
