//! Tests a constraint or an affinity against a node.

use std::borrow::Cow;
use std::cmp::Ordering;

use dialect::pattern::{Regex, Rules, former};
use model::version::{Dialect, Requirement};
use model::{Condition, NodeInfo, Operator};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum InvalidCondition {
    #[error("not a usable regular expression: {reason}")]
    Regexp { reason: String },
    #[error("{text:?} is not a {operator} requirement, such as \">= 1.2.0, < 2.0.0\"")]
    Version { text: String, operator: &'static str },
    #[error("{text:?} is not a count of 1 or more")]
    Count { text: String },
    #[error("{text:?} is neither true nor false")]
    Switch { text: String },
}

/// Refuses a condition whose value makes no sense for its operator.
pub fn check_condition(condition: &Condition) -> Result<(), InvalidCondition> {
    match condition.operator {
        Operator::DistinctHosts | Operator::DistinctProperty => sharing_limit(condition).map(drop),
        _ if reference(&condition.right).is_some() => Ok(()),
        operator => Pattern::admitted(operator, &condition.right).map(drop),
    }
}

/// A condition as people see it in a placement failure: `${attr.kernel.name} = linux`.
pub fn describe(condition: &Condition) -> String {
    let Condition { left, operator, right } = condition;
    match operator {
        Operator::DistinctHosts => operator.spelling().into(),
        _ => format!("{left} {} {right}", operator.spelling()).trim().into(),
    }
}

/// How many allocations may share a host or a property's value. `None` if there is no limit.
pub(crate) fn sharing_limit(condition: &Condition) -> Result<Option<u32>, InvalidCondition> {
    let text = &condition.right;
    match (condition.operator, text.to_ascii_lowercase().as_str()) {
        (Operator::DistinctHosts, "" | "true" | "t" | "1") | (Operator::DistinctProperty, "") => {
            Ok(Some(1))
        }
        (Operator::DistinctHosts, "false" | "f" | "0") => Ok(None),
        (Operator::DistinctHosts, _) => Err(InvalidCondition::Switch { text: text.clone() }),
        (Operator::DistinctProperty, _) => match text.parse() {
            Ok(limit @ 1..) => Ok(Some(limit)),
            _ => Err(InvalidCondition::Count { text: text.clone() }),
        },
        _ => Ok(None),
    }
}

/// One side of a condition. `None` if it refers to something that the node lacks.
pub(crate) fn resolve<'a>(operand: &'a str, node: &'a NodeInfo) -> Option<Cow<'a, str>> {
    match reference(operand) {
        Some(reference) => node.property(reference),
        None => Some(Cow::Borrowed(operand)),
    }
}

fn reference(operand: &str) -> Option<&str> {
    operand.strip_prefix("${")?.strip_suffix('}')
}

/// A condition that is ready to be tried on many nodes.
pub struct Matcher {
    pub condition: Condition,
    /// Compiled once, unless it comes from the node.
    pattern: Option<Pattern>,
}

impl Matcher {
    pub fn new(condition: &Condition) -> Self {
        let pattern = match reference(&condition.right) {
            None => Pattern::admitted(condition.operator, &condition.right).ok().flatten(),
            Some(_) => None,
        };
        Self { condition: condition.clone(), pattern }
    }

    pub fn matches(&self, node: &NodeInfo) -> bool {
        let Condition { left, operator, right } = &self.condition;
        let (left, right) = (resolve(left, node), resolve(right, node));
        let both = |test: &dyn Fn(&str, &str) -> bool| match (&left, &right) {
            (Some(left), Some(right)) => test(left, right),
            _ => false,
        };
        match operator {
            // These depend on other allocations, not on the node alone.
            Operator::DistinctHosts | Operator::DistinctProperty => true,
            Operator::IsSet => left.is_some(),
            Operator::IsNotSet => left.is_none(),
            Operator::NotEqual => left != right,
            Operator::Equal => both(&|left, right| left == right),
            Operator::Less => both(&|left, right| order(left, right).is_lt()),
            Operator::LessOrEqual => both(&|left, right| order(left, right).is_le()),
            Operator::Greater => both(&|left, right| order(left, right).is_gt()),
            Operator::GreaterOrEqual => both(&|left, right| order(left, right).is_ge()),
            Operator::SetContains => both(&|set, all| items(all).all(|item| has(set, item))),
            Operator::SetContainsAny => both(&|set, any| items(any).any(|item| has(set, item))),
            Operator::Regexp | Operator::Version | Operator::Semver => {
                both(&|text, pattern| self.matches_pattern(text, pattern))
            }
        }
    }

    fn matches_pattern(&self, text: &str, pattern: &str) -> bool {
        match &self.pattern {
            Some(compiled) => compiled.matches(text),
            None => Pattern::compile(self.condition.operator, pattern)
                .is_ok_and(|compiled| compiled.is_some_and(|compiled| compiled.matches(text))),
        }
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}

fn has(list: &str, wanted: &str) -> bool {
    items(list).any(|item| item == wanted)
}

/// As numbers if both are numbers, and otherwise as text.
fn order(left: &str, right: &str) -> Ordering {
    let integers = || Some(left.parse::<i64>().ok()?.cmp(&right.parse().ok()?));
    let floats = || left.parse::<f64>().ok()?.partial_cmp(&right.parse().ok()?);
    integers().or_else(floats).unwrap_or_else(|| left.cmp(right))
}

enum Pattern {
    Regexp(Regex),
    FormerRegexp(former::Regex),
    Version(Requirement),
}

impl Pattern {
    /// `None` for an operator that takes plain text.
    fn compile(operator: Operator, text: &str) -> Result<Option<Self>, InvalidCondition> {
        let version = |dialect| {
            let invalid =
                || InvalidCondition::Version { text: text.into(), operator: operator.spelling() };
            Requirement::parse(text, dialect).map(Self::Version).ok_or_else(invalid)
        };
        match operator {
            Operator::Regexp => Self::regexp(text).map(Some),
            Operator::Version => version(Dialect::Loose).map(Some),
            Operator::Semver => version(Dialect::Semver).map(Some),
            _ => Ok(None),
        }
    }

    /// A condition's own value, which an earlier release may have admitted.
    fn admitted(operator: Operator, text: &str) -> Result<Option<Self>, InvalidCondition> {
        let compiled = Self::compile(operator, text);
        if matches!(compiled, Err(InvalidCondition::Regexp { .. }))
            && let Some(regexp) = former::compile(text)
        {
            return Ok(Some(Self::FormerRegexp(regexp)));
        }
        compiled
    }

    fn regexp(text: &str) -> Result<Self, InvalidCondition> {
        let regexp = Rules::default().compile(text).map(Self::Regexp);
        regexp.map_err(|error| InvalidCondition::Regexp { reason: error.to_string() })
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Regexp(regexp) => regexp.is_match(text),
            Self::FormerRegexp(regexp) => regexp.is_match(text.as_bytes()),
            Self::Version(requirement) => requirement.allows(text),
        }
    }
}
