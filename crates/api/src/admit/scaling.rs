//! A group's `scaling` block.

use model::{JobKind, Scaling};
use serde_json::Value;

use super::Report;
use super::limits::MAX_COUNT;
use crate::job::ScalingPolicy;
use crate::suggest::quoted;

pub(super) fn scaling(
    block: ScalingPolicy,
    (kind, count): (JobKind, u32),
    report: &mut Report,
) -> Scaling {
    #[rustfmt::skip]
    let ScalingPolicy {
        min, max, policy, enabled, r#type,
        // Set by a server.
        id: _, namespace: _, target: _, create_index: _, modify_index: _,
    } = block;
    report.within("scaling", |report| {
        report.require(kind != JobKind::System, "a system job runs once on each node");
        report.require(
            matches!(r#type.as_str(), "" | "horizontal"),
            format_args!("type must be \"horizontal\", not {}", quoted(&r#type)),
        );
        report.require(max.is_some(), "max is missing");
        let min = report.number("min", min.or(Some(count.into())), 0..=MAX_COUNT);
        let max = report.number("max", max.or(Some(u32::MAX.into())), min..=u32::MAX);
        report.require(
            (min..=max).contains(&count),
            format_args!("the group's count, {count}, must be from min to max, {min} to {max}"),
        );
        let policy = Value::Object(policy).to_string();
        Scaling { min, max, enabled: enabled != Some(false), policy }
    })
}
