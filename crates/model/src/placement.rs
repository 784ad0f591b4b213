//! Where a job must run, and where it would rather.

use serde::{Deserialize, Serialize};

/// The rules of one job, group or task. An allocation is held to those of all three.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub constraints: Vec<Condition>,
    pub affinities: Vec<Affinity>,
    pub spreads: Vec<Spread>,
}

/// Either side is literal text, or a reference such as `${attr.kernel.name}`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    pub left: String,
    pub operator: Operator,
    pub right: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Regexp,
    Version,
    Semver,
    SetContains,
    SetContainsAny,
    IsSet,
    IsNotSet,
    DistinctHosts,
    DistinctProperty,
}

impl Operator {
    /// Every way to write an operator. The first for each is the usual one.
    pub const SPELLINGS: &[(&str, Self)] = &[
        ("=", Self::Equal),
        ("==", Self::Equal),
        ("is", Self::Equal),
        ("!=", Self::NotEqual),
        ("not", Self::NotEqual),
        ("<", Self::Less),
        ("<=", Self::LessOrEqual),
        (">", Self::Greater),
        (">=", Self::GreaterOrEqual),
        ("regexp", Self::Regexp),
        ("version", Self::Version),
        ("semver", Self::Semver),
        ("set_contains", Self::SetContains),
        ("set_contains_all", Self::SetContains),
        ("set_contains_any", Self::SetContainsAny),
        ("is_set", Self::IsSet),
        ("is_not_set", Self::IsNotSet),
        ("distinct_hosts", Self::DistinctHosts),
        ("distinct_property", Self::DistinctProperty),
    ];

    pub fn spelling(self) -> &'static str {
        Self::SPELLINGS.iter().find(|(_, operator)| *operator == self).map_or("", |entry| entry.0)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Affinity {
    pub condition: Condition,
    /// From -100 to 100, and never 0.
    pub weight: i8,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    pub attribute: String,
    pub weight: u8,
    /// Empty for an even spread.
    pub targets: Vec<SpreadTarget>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpreadTarget {
    pub value: String,
    pub percent: u8,
}

/// Whether `text` matches `pattern`, in which `*` stands for any text. It takes the earliest place
/// for each piece between stars, so it never has to go back.
pub fn wildcard_match(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let inner = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
    let after = |rest, piece| str::split_once(rest, piece).map(|(_, after)| after);
    inner.is_some_and(|inner| middle.split('*').try_fold(inner, after).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_matches_any_text_and_nothing_else_is_special() {
        for (pattern, text) in [("*", ""), ("dc*", "dc1"), ("a*b*c", "aXbbc"), ("d?", "d?")] {
            assert!(wildcard_match(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("dc", "dc1"), ("ab*b", "ab"), ("a*b*c", "acb"), ("d?", "dc")] {
            assert!(!wildcard_match(pattern, text), "{pattern} {text}");
        }
    }
}
