//! Mesos's `profile_matrix` document, read as protobuf's JSON is.
//!
//! A field has its own name or that name in camel case, null is absence, and an unknown field is
//! ignored. It gets a warning all the same, since a profile with a misspelt field cannot be mended.

use api::ACCESS_MODES;
use model::{
    AccessMode, AttachmentMode, Capability, MountOptions, NamedProvider, Profile, Properties,
    Selector,
};

use super::Draft;
use crate::hcl1::{Item, Node, Value};
use crate::limits::MAX_DIAGNOSTICS;
use crate::{Diagnostic, Location};

type Result<T> = std::result::Result<T, Diagnostic>;

pub(super) fn read(root: &Node, warnings: &mut Vec<String>) -> Result<Vec<Draft>> {
    let mut top = Message::of(root, String::new())?;
    // What the API adds to the set that it shows.
    top.take("tentpeg")?;
    let matrix = top.take("profile_matrix")?;
    // Protobuf writes an empty set as `{}`. Anything else would be some other document.
    if matrix.is_none() && top.unknown().next().is_some() {
        return Err(top.error("profile_matrix is missing"));
    }
    top.finish(warnings);
    let Some(matrix) = matrix else { return Ok(Vec::new()) };
    let entries = Message::of(matrix, "profile_matrix".to_owned())?.items;
    super::check_count(entries.iter().map(|entry| &entry.location))?;
    entries.iter().map(|entry| profile(entry, warnings)).collect()
}

fn profile(entry: &Item, warnings: &mut Vec<String>) -> Result<Draft> {
    let mut manifest =
        Message::of(&entry.node, format!("profile {}", api::suggest::quoted(&entry.key)))?;
    let selector =
        match manifest.one_of("csi_plugin_type_selector", "resource_provider_selector")? {
            Either::First(mut selector) => {
                let plugin = selector.required_text("plugin_type")?;
                selector.finish(warnings);
                Selector::Plugin(plugin.into())
            }
            Either::Second(selector) => providers(selector, warnings)?,
        };

    let mut capabilities = manifest.required("volume_capabilities")?;
    let (attachment, mount_options) = match capabilities.one_of("mount", "block")? {
        Either::First(mut mount) => {
            let fs_type = mount.text("fs_type")?;
            let flags = mount.list("mount_flags")?.iter();
            let flags = flags.map(|flag| mount.as_text("each of mount_flags", flag));
            let flags = flags.collect::<Result<_>>()?;
            mount.finish(warnings);
            (AttachmentMode::FileSystem, MountOptions { fs_type, flags })
        }
        Either::Second(block) => {
            block.finish(warnings);
            (AttachmentMode::BlockDevice, MountOptions::default())
        }
    };
    let access = access_mode(capabilities.required("access_mode")?, warnings)?;
    capabilities.finish(warnings);

    let parameters = manifest.message("create_parameters")?.map(properties).transpose()?;
    manifest.finish(warnings);
    let profile = Profile {
        name: entry.key.as_str().into(),
        selector,
        capability: Capability { access, attachment },
        mount_options,
        parameters: parameters.unwrap_or_default(),
    };
    Ok(Draft { profile, location: entry.location.clone() })
}

fn providers(mut selector: Message, warnings: &mut Vec<String>) -> Result<Selector> {
    let nodes = selector.list("resource_providers")?;
    if nodes.is_empty() {
        return Err(selector.error("resource_providers is missing or empty"));
    }
    let provider = |node| {
        let mut provider = Message::of(node, selector.place_of("resource_providers"))?;
        let (kind, name) = (provider.required_text("type")?, provider.required_text("name")?);
        provider.finish(warnings);
        Ok(NamedProvider { kind, plugin: name.into() })
    };
    let providers = nodes.iter().map(provider).collect::<Result<_>>()?;
    selector.finish(warnings);
    Ok(Selector::Providers(providers))
}

fn access_mode(mut message: Message, warnings: &mut Vec<String>) -> Result<AccessMode> {
    let node = message.take("mode")?.ok_or_else(|| message.error("mode is missing"))?;
    let names = ACCESS_MODES.map(|(name, _)| name);
    let mut known = ACCESS_MODES.into_iter().zip(1..);
    let found = known.find(|((name, _), number)| match &node.value {
        Value::String(text) => text == name,
        Value::Integer(given) => given == number,
        _ => false,
    });
    let Some(((_, mode), _)) = found else {
        let error =
            message.error_at(&node.location, &format!("mode must be one of {}", names.join(", ")));
        return Err(error.suggesting(node.location.text().trim_matches('"'), names));
    };
    message.finish(warnings);
    Ok(mode)
}

fn properties(message: Message) -> Result<Properties> {
    let entry = |item: &Item| Ok((item.key.clone(), message.as_text("each value", &item.node)?));
    message.items.iter().map(entry).collect()
}

enum Either<'a> {
    First(Message<'a>),
    Second(Message<'a>),
}

/// A reader of one object.
struct Message<'a> {
    /// Names it in an error. Empty at the top.
    place: String,
    location: &'a Location,
    items: &'a [Item],
    /// Each in both spellings.
    known: Vec<String>,
}

impl<'a> Message<'a> {
    fn of(node: &'a Node, place: String) -> Result<Self> {
        match &node.value {
            Value::Object(items) => {
                Ok(Self { place, location: &node.location, items, known: Vec::new() })
            }
            _ => Err(node.location.error(format!("{place} must be an object"))),
        }
    }

    fn take(&mut self, field: &str) -> Result<Option<&'a Node>> {
        let spellings = [field.to_owned(), camel_case(field)];
        let mut found = self.items.iter().filter(|item| spellings.contains(&item.key));
        let (first, second) = (found.next(), found.next());
        if let Some(second) = second {
            return Err(self.error_at(&second.location, &format!("{field} is given twice")));
        }
        self.known.extend(spellings);
        Ok(first.map(|item| &item.node).filter(|node| !matches!(node.value, Value::Null)))
    }

    fn message(&mut self, field: &str) -> Result<Option<Self>> {
        self.take(field)?.map(|node| Self::of(node, self.place_of(field))).transpose()
    }

    fn required(&mut self, field: &str) -> Result<Self> {
        self.message(field)?.ok_or_else(|| self.error(&format!("{field} is missing")))
    }

    fn one_of(&mut self, first: &str, second: &str) -> Result<Either<'a>> {
        match (self.message(first)?, self.message(second)?) {
            (Some(message), None) => Ok(Either::First(message)),
            (None, Some(message)) => Ok(Either::Second(message)),
            _ => Err(self.error(&format!("needs exactly one of {first} and {second}"))),
        }
    }

    fn list(&mut self, field: &str) -> Result<&'a [Node]> {
        match self.take(field)? {
            None => Ok(&[]),
            Some(Node { value: Value::List(nodes), .. }) => Ok(nodes),
            Some(node) => Err(self.error_at(&node.location, &format!("{field} must be a list"))),
        }
    }

    /// An empty one is as good as none.
    fn text(&mut self, field: &str) -> Result<Option<String>> {
        let text = self.take(field)?.map(|node| self.as_text(field, node)).transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    fn required_text(&mut self, field: &str) -> Result<String> {
        self.text(field)?.ok_or_else(|| self.error(&format!("{field} is missing")))
    }

    fn as_text(&self, what: &str, node: &Node) -> Result<String> {
        match &node.value {
            Value::String(text) => Ok(text.clone()),
            _ => Err(self.error_at(&node.location, &format!("{what} must be a string"))),
        }
    }

    fn unknown(&self) -> impl Iterator<Item = &'a Item> {
        self.items.iter().filter(|item| !self.known.contains(&item.key))
    }

    fn finish(self, warnings: &mut Vec<String>) {
        let room = MAX_DIAGNOSTICS.saturating_sub(warnings.len());
        warnings.extend(self.unknown().take(room).map(|item| {
            let hint = api::suggest::did_you_mean(&item.key, self.known.iter().map(String::as_str));
            let key = api::suggest::quoted(&item.key);
            self.error_at(&item.location, &format!("ignoring unknown field {key}{hint}"))
                .to_string()
        }));
    }

    fn place_of(&self, text: &str) -> String {
        if self.place.is_empty() { text.to_owned() } else { format!("{}: {text}", self.place) }
    }

    fn error(&self, message: &str) -> Diagnostic {
        self.error_at(self.location, message)
    }

    fn error_at(&self, location: &Location, message: &str) -> Diagnostic {
        location.error(self.place_of(message))
    }
}

fn camel_case(field: &str) -> String {
    let mut words = field.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |name, word| name + &word[..1].to_ascii_uppercase() + &word[1..])
}
