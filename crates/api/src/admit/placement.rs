//! Constraints, affinities and spreads.

use model::version::{Dialect, Requirement};
use model::{Condition, JobKind, Operator, Placement};

use super::Report;
use crate::job::{Affinity, Constraint, Spread, SpreadTarget};
use crate::suggest::{did_you_mean, quoted};

const NODE_PROPERTIES: [&str; 5] = [
    "${node.unique.id}",
    "${node.unique.name}",
    "${node.datacenter}",
    "${node.class}",
    "${node.pool}",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Level {
    AboveTasks,
    Task,
}

pub(super) fn placement(
    level: Level,
    kind: JobKind,
    (constraints, affinities, spreads): (Vec<Constraint>, Vec<Affinity>, Vec<Spread>),
    report: &mut Report,
) -> Placement {
    for (block, count) in [("affinity", affinities.len()), ("spread", spreads.len())] {
        match kind {
            JobKind::System if count > 0 => {
                report.problem(format_args!("{block}: a system job cannot have this block"));
            }
            JobKind::Sysbatch if count > 0 => {
                report.warn(format_args!("{block} has no effect on a job that runs on every node"));
            }
            _ => {}
        }
    }
    Placement {
        constraints: report
            .each("constraint", constraints, |block, report| constraint(block, level, report)),
        affinities: report.each("affinity", affinities, affinity),
        spreads: report.each("spread", spreads, spread),
    }
}

/// Those of a host volume, which concern one node at a time.
pub(super) fn node_constraints(blocks: Vec<Constraint>, report: &mut Report) -> Vec<Condition> {
    report.each("constraint", blocks, |block, report| constraint(block, Level::Task, report))
}

fn constraint(block: Constraint, level: Level, report: &mut Report) -> Option<Condition> {
    let condition = condition(block, report)?;
    if let Some(problem) = unknown_reference(&condition.left) {
        report.problem(problem);
    }
    report.require(
        level != Level::Task || !is_distinct(condition.operator),
        format_args!("{} belongs to a job or a group", condition.operator.spelling()),
    );
    Some(condition)
}

fn affinity(block: Affinity, report: &mut Report) -> Option<model::Affinity> {
    let Affinity { l_target, r_target, operand, weight } = block;
    let weight = report.number("weight", weight, -100..=100);
    report.require(weight != 0, "weight cannot be 0");
    let condition = condition(Constraint { l_target, r_target, operand }, report)?;
    if let Some(warning) = unknown_reference(&condition.left) {
        report.warn(warning);
    }
    let operator = condition.operator;
    report.require(
        !is_distinct(operator) && !matches!(operator, Operator::IsSet | Operator::IsNotSet),
        format_args!("{} is only for constraints", operator.spelling()),
    );
    Some(model::Affinity { condition, weight })
}

fn spread(block: Spread, report: &mut Report) -> Option<model::Spread> {
    let Spread { attribute, weight, spread_target } = block;
    report.require(!attribute.is_empty(), "attribute is missing");
    if let Some(warning) = unknown_reference(&attribute) {
        report.warn(warning);
    }
    let target = |SpreadTarget { value, percent }| {
        let field = format!("target {}: percent", quoted(&value));
        model::SpreadTarget { value, percent: report.number(&field, Some(percent), 0..=100) }
    };
    let targets: Vec<_> = spread_target.into_iter().map(target).collect();
    report.distinct("target", targets.iter().map(|target| target.value.as_str()));
    let total: u64 = targets.iter().map(|target| u64::from(target.percent)).sum();
    report.require(total <= 100, format_args!("the targets add up to {total} percent"));
    Some(model::Spread { attribute, weight: report.number("weight", weight, 1..=100), targets })
}

fn condition(block: Constraint, report: &mut Report) -> Option<Condition> {
    let Constraint { l_target: left, r_target: right, operand } = block;
    let operator = report.choice("operator", &operand, Operator::SPELLINGS)?;
    report.require(!left.is_empty() || operator == Operator::DistinctHosts, "attribute is missing");
    let mut value_must_be = |holds: bool, expected: &str| {
        let value = quoted(&right);
        report
            .require(holds, format_args!("the value of {operand} must be {expected}, not {value}"));
    };
    let is_range = |dialect| Requirement::parse(&right, dialect).is_some();
    match operator {
        Operator::Regexp => {
            if let Err(cause) = report.patterns.compile(&right) {
                report.problem(format_args!(
                    "{} is not a regular expression: {cause}",
                    quoted(&right)
                ));
            }
        }
        Operator::Version => value_must_be(is_range(Dialect::Loose), r#"like ">= 1.2, < 2""#),
        Operator::Semver => value_must_be(is_range(Dialect::Semver), r#"like ">= 1.2.0, < 2.0.0""#),
        Operator::IsSet | Operator::IsNotSet => value_must_be(right.is_empty(), "left out"),
        Operator::DistinctHosts => {
            value_must_be(matches!(right.as_str(), "" | "true" | "false"), "true or false");
        }
        Operator::DistinctProperty => value_must_be(
            right.is_empty() || right.parse::<std::num::NonZeroU32>().is_ok(),
            "a count of at least 1",
        ),
        _ => report.require(!right.is_empty(), "value is missing"),
    }
    Some(Condition { left, operator, right })
}

fn is_distinct(operator: Operator) -> bool {
    matches!(operator, Operator::DistinctHosts | Operator::DistinctProperty)
}

/// What is wrong with a reference that no node can have a value for.
fn unknown_reference(text: &str) -> Option<String> {
    let is_known = NODE_PROPERTIES.contains(&text)
        || (text.ends_with('}') && (text.starts_with("${attr.") || text.starts_with("${meta.")));
    (text.starts_with("${") && !is_known).then(|| {
        let hint = did_you_mean(text, NODE_PROPERTIES);
        format!("attribute {} is not a property of a node{hint}", quoted(text))
    })
}
