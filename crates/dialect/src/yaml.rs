//! YAML 1.1, read into the caller's own values. An alias shares its value, and never copies it.

use std::collections::BTreeMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

#[derive(Debug, thiserror::Error)]
pub enum Error<E> {
    /// Its `cause` may quote the text.
    #[error("{cause}")]
    Syntax { line: usize, cause: String },
    #[error("the text nests deeper than the limit of {max_depth}")]
    TooDeep { max_depth: usize },
    #[error("an alias is inside its own anchor")]
    Cycle,
    #[error("{0}")]
    Refused(E),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scalar<'a> {
    Null,
    Bool(bool),
    /// It has no quotes, so it may be a number or a date. Libraries differ on those.
    Word(&'a str),
    Text(&'a str),
}

impl<'a> Scalar<'a> {
    /// What `word` means with no quotes around it.
    pub fn plain(word: &'a str) -> Self {
        match word {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
                Self::Bool(true)
            }
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False"
            | "FALSE" => Self::Bool(false),
            _ => Self::Word(word),
        }
    }
}

pub enum Entry<V> {
    Pair {
        key: V,
        value: V,
    },
    /// What follows the key `<<`: a mapping, or a sequence of them.
    Merge(V),
}

/// Makes values from their parts, and pays for them.
pub trait Builder {
    /// Cloning it must be cheap.
    type Value: Clone;
    type Error;

    /// `foreign_tag` is one that YAML itself does not define.
    fn scalar(
        &mut self,
        scalar: Scalar<'_>,
        foreign_tag: Option<&str>,
    ) -> Result<Self::Value, Self::Error>;

    fn sequence(&mut self, items: Vec<Self::Value>) -> Result<Self::Value, Self::Error>;

    fn mapping(&mut self, entries: Vec<Entry<Self::Value>>) -> Result<Self::Value, Self::Error>;
}

pub struct Reader<'a, B: Builder> {
    events: Parser<'a, StrInput<'a>>,
    builder: B,
    anchors: BTreeMap<usize, Node<B::Value>>,
    max_depth: usize,
}

#[derive(Clone)]
struct Node<V> {
    value: V,
    /// Of the collections in it, through any aliases.
    depth: usize,
    is_merge_key: bool,
}

type Read<T, B> = Result<T, Error<<B as Builder>::Error>>;

impl<'a, B: Builder> Reader<'a, B> {
    pub fn new(text: &'a str, max_depth: usize, builder: B) -> Self {
        Self { events: Parser::new_from_str(text), builder, anchors: BTreeMap::new(), max_depth }
    }

    /// The next one, or `None` at the end of the text.
    pub fn document(&mut self) -> Read<Option<B::Value>, B> {
        Ok(self.node(0)?.map(|node| node.value))
    }

    /// The next one, inside `outer` collections. `None` at the end of the innermost.
    fn node(&mut self, outer: usize) -> Read<Option<Node<B::Value>>, B> {
        self.check_depth(outer)?;
        let Some(event) = self.events.next() else { return Ok(None) };
        let (event, _) = event.map_err(|error| Error::Syntax {
            line: error.marker().line(),
            cause: error.to_string(),
        })?;
        let (anchor, node) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                (anchor, self.scalar(&text, style, tag.as_deref())?)
            }
            Event::SequenceStart(anchor, _) => (anchor, self.collection(outer, Self::sequence)?),
            Event::MappingStart(anchor, _) => (anchor, self.collection(outer, Self::mapping)?),
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).ok_or(Error::Cycle)?;
                return Ok(Some(Node { is_merge_key: false, ..node.clone() }));
            }
            Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return Ok(None),
            _ => return self.node(outer),
        };
        self.anchors.insert(anchor, node.clone());
        Ok(Some(node))
    }

    fn scalar(
        &mut self,
        text: &str,
        style: ScalarStyle,
        tag: Option<&Tag>,
    ) -> Read<Node<B::Value>, B> {
        let is_text = tag.is_some_and(|tag| matches!(&*tag.suffix, "str" | "binary"));
        let is_plain = style == ScalarStyle::Plain && !is_text;
        let scalar = if is_plain { Scalar::plain(text) } else { Scalar::Text(text) };
        let foreign_tag = tag.filter(|tag| !tag.is_yaml_core_schema());
        let foreign_tag = foreign_tag.map(|tag| format!("{}{}", tag.handle, tag.suffix));
        let value = self.builder.scalar(scalar, foreign_tag.as_deref()).map_err(Error::Refused)?;
        Ok(Node { value, depth: 0, is_merge_key: scalar == Scalar::Word("<<") })
    }

    fn collection(
        &mut self,
        outer: usize,
        build: impl Fn(&mut Self, Vec<Node<B::Value>>) -> Result<B::Value, B::Error>,
    ) -> Read<Node<B::Value>, B> {
        let mut members = Vec::new();
        while let Some(member) = self.node(outer + 1)? {
            members.push(member);
        }
        let depth = 1 + members.iter().map(|member| member.depth).max().unwrap_or(0);
        self.check_depth(depth)?;
        let value = build(self, members).map_err(Error::Refused)?;
        Ok(Node { value, depth, is_merge_key: false })
    }

    fn sequence(&mut self, items: Vec<Node<B::Value>>) -> Result<B::Value, B::Error> {
        self.builder.sequence(items.into_iter().map(|item| item.value).collect())
    }

    /// Its members are a key and a value in turn.
    fn mapping(&mut self, members: Vec<Node<B::Value>>) -> Result<B::Value, B::Error> {
        let (mut members, mut entries) = (members.into_iter(), Vec::new());
        while let Some((key, Node { value, .. })) = members.next().zip(members.next()) {
            entries.push(match key.is_merge_key {
                true => Entry::Merge(value),
                false => Entry::Pair { key: key.value, value },
            });
        }
        self.builder.mapping(entries)
    }

    fn check_depth(&self, depth: usize) -> Read<(), B> {
        let max_depth = self.max_depth;
        if depth > max_depth { Err(Error::TooDeep { max_depth }) } else { Ok(()) }
    }
}
