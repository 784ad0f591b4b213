//! Typed reading of a block, with HCL1's weak typing.

use std::collections::BTreeMap;
use std::time::Duration;

use api::duration;

use super::syntax::integer;
use super::{Item, Node, Value};
use crate::{Diagnostic, Diagnostics, Location};

/// Each block's reader copies the names around it. Nomad's longest names have half as many bytes.
const MAX_BLOCK_NAME_BYTES: usize = 256;

/// A reader of one block.
///
/// Keys match in any case, and null counts as absent. Of a repeated key the last value wins,
/// while lists, maps and blocks add up. The reader remembers each key that it was asked for, so
/// that [`Body::finish`] can report the rest.
#[derive(Clone, Debug)]
pub struct Body<'a> {
    location: Location,
    path: String,
    items: Vec<&'a Item>,
    asked: Vec<String>,
}

impl<'a> Body<'a> {
    pub(super) fn new(
        location: Location,
        path: String,
        items: impl IntoIterator<Item = &'a Item>,
    ) -> Self {
        Self { location, path, items: items.into_iter().collect(), asked: Vec::new() }
    }

    /// Where the block starts.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The dotted name of `key` from the top of the file, such as `client.reserved.cpu`.
    pub fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    /// An error about `key`, which points at its value, or at the block if the key is absent.
    pub fn error(&self, key: &str, message: impl std::fmt::Display) -> Diagnostic {
        let item = self.items.iter().rfind(|item| item.key.eq_ignore_ascii_case(key));
        let location = item.map_or(&self.location, |item| &item.node.location);
        location.error(format!("{}: {message}", self.path_of(key)))
    }

    /// Every entry named `key`, whatever its type.
    pub fn take(&mut self, key: &str) -> Vec<&'a Item> {
        self.asked.push(key.to_owned());
        let named = self.items.iter().filter(|item| item.key.eq_ignore_ascii_case(key));
        named.filter(|item| !matches!(item.node.value, Value::Null)).copied().collect()
    }

    /// A string, or a number or boolean as text.
    pub fn string(&mut self, key: &str) -> Result<Option<String>, Diagnostic> {
        self.scalar(key, "a string", text)
    }

    /// A boolean, quoted or not, or 0 or 1.
    pub fn bool(&mut self, key: &str) -> Result<Option<bool>, Diagnostic> {
        self.scalar(key, "true or false", |node| match text(node)?.to_lowercase().as_str() {
            "true" | "t" | "1" => Some(true),
            "false" | "f" | "0" => Some(false),
            _ => None,
        })
    }

    /// A whole number, quoted or not, that fits `T`.
    pub fn integer<T: TryFrom<i64>>(&mut self, key: &str) -> Result<Option<T>, Diagnostic> {
        let number = self.scalar(key, "a whole number", |node| match &node.value {
            Value::Integer(number) => Some(*number),
            Value::Float(number) => number.to_string().parse().ok(),
            Value::String(text) => integer(text),
            _ => None,
        })?;
        let out_of_range = |number| self.error(key, format!("{number} is out of range"));
        number.map(|number| T::try_from(number).map_err(|_| out_of_range(number))).transpose()
    }

    /// A duration such as `"1h30m"`, which is not negative.
    pub fn duration(&mut self, key: &str) -> Result<Option<Duration>, Diagnostic> {
        self.scalar(key, duration::EXPECTED, |node| duration::parse_unsigned(&text(node)?))
    }

    /// A list of strings. One string alone is a list of one.
    pub fn list(&mut self, key: &str) -> Result<Option<Vec<String>>, Diagnostic> {
        let items = self.take(key);
        let nodes = items.iter().flat_map(|item| elements(&item.node));
        let texts =
            nodes.map(|node| text(node).ok_or_else(|| self.mismatch(key, "a string", node)));
        (!items.is_empty()).then(|| texts.collect()).transpose()
    }

    /// A block of strings with free keys, such as `meta`. It is empty if absent.
    pub fn map(&mut self, key: &str) -> Result<BTreeMap<String, String>, Diagnostic> {
        let mut map = BTreeMap::new();
        for block in self.blocks(key)? {
            for Item { key, node, .. } in &block.items {
                let value = text(node).ok_or_else(|| block.mismatch(key, "a string", node))?;
                map.insert(key.clone(), value);
            }
        }
        Ok(map)
    }

    /// All blocks named `key`, merged into one.
    pub fn block(&mut self, key: &str) -> Result<Option<Body<'a>>, Diagnostic> {
        Ok(self.blocks(key)?.into_iter().reduce(|mut merged, block| {
            merged.items.extend(block.items);
            merged
        }))
    }

    /// Each block named `key`.
    pub fn blocks(&mut self, key: &str) -> Result<Vec<Body<'a>>, Diagnostic> {
        let mut blocks = Vec::new();
        for item in self.take(key) {
            blocks.extend(self.bodies_of(item)?);
        }
        Ok(blocks)
    }

    /// Each block written `key "label" { }`, with its label.
    pub fn labelled_blocks(&mut self, key: &str) -> Result<Vec<(String, Body<'a>)>, Diagnostic> {
        let mut labelled = Vec::new();
        for block in self.blocks(key)? {
            labelled.extend(block.by_label(key)?);
        }
        Ok(labelled)
    }

    /// Reads this block, which is named `key`, as one that has labels.
    pub(crate) fn by_label(&self, key: &str) -> Result<Vec<(String, Body<'a>)>, Diagnostic> {
        let mut labelled = Vec::new();
        for label in &self.items {
            if !elements(&label.node).iter().all(|node| matches!(node.value, Value::Object(_))) {
                let error = self.location.error(format!("{} needs a name", self.path));
                return Err(error.with_help(format!("write it as {key} \"NAME\" {{ ... }}")));
            }
            let bodies = self.bodies_of(label)?;
            labelled.extend(bodies.into_iter().map(|body| (label.key.clone(), body)));
        }
        Ok(labelled)
    }

    /// The entries that nothing has asked for so far.
    pub fn unread(&self) -> impl Iterator<Item = &'a Item> {
        let was_asked =
            |item: &Item| self.asked.iter().any(|key| key.eq_ignore_ascii_case(&item.key));
        self.items.iter().copied().filter(move |item| !was_asked(item))
    }

    /// Refuses the keys that nothing asked for, and suggests the closest that something did.
    pub fn finish(self) -> Result<(), Diagnostics> {
        Diagnostics::check(self.unread().map(|item| {
            let error = item.location.error(format!("unknown key {:?}", self.path_of(&item.key)));
            error.suggesting(&item.key, self.asked.iter().map(String::as_str))
        }))
    }

    fn bodies_of(&self, item: &'a Item) -> Result<Vec<Body<'a>>, Diagnostic> {
        if item.key.len() > MAX_BLOCK_NAME_BYTES {
            let message = format!("this name passes the limit of {MAX_BLOCK_NAME_BYTES} bytes");
            return Err(item.location.error(message));
        }
        let body = |node: &'a Node| match &node.value {
            Value::Object(items) => {
                Ok(Body::new(item.location.clone(), self.path_of(&item.key), items))
            }
            _ => Err(self.mismatch(&item.key, "a block", node)),
        };
        elements(&item.node).iter().map(body).collect()
    }

    fn scalar<T>(
        &mut self,
        key: &str,
        expected: &str,
        read: impl Fn(&Node) -> Option<T>,
    ) -> Result<Option<T>, Diagnostic> {
        self.take(key).into_iter().try_fold(None, |_, Item { node, .. }| {
            read(node).map(Some).ok_or_else(|| self.mismatch(key, expected, node))
        })
    }

    fn mismatch(&self, key: &str, expected: &str, node: &Node) -> Diagnostic {
        node.location.error(format!("{} must be {expected}", self.path_of(key)))
    }
}

/// The elements of a list, or else the node alone.
pub(crate) fn elements(node: &Node) -> &[Node] {
    match &node.value {
        Value::List(nodes) => nodes,
        _ => std::slice::from_ref(node),
    }
}

fn text(node: &Node) -> Option<String> {
    match &node.value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Integer(_) | Value::Float(_) => Some(node.location.text().into()),
        Value::Null | Value::List(_) | Value::Object(_) => None,
    }
}
