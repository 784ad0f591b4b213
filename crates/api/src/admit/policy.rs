//! Restart and reschedule policies, once they have inherited what they do not say.

use std::time::Duration;

use model::{Backoff, JobKind, RescheduleLimit, RestartMode};

use super::Report;
use crate::duration::format;
use crate::job::{ReschedulePolicy, RestartPolicy};

// These three are Nomad's minimums.
const MIN_RESTART_INTERVAL: Duration = Duration::from_secs(5);
const MIN_RESCHEDULE_DELAY: Duration = Duration::from_secs(5);
const MIN_RESCHEDULE_INTERVAL: Duration = Duration::from_secs(15);

/// After this many steps, any delay that grows has passed every ceiling that can be written.
const STEPS_TO_ANY_CEILING: u32 = 64;

pub(super) fn restart(block: &RestartPolicy, report: &mut Report) -> model::RestartPolicy {
    let RestartPolicy { interval, attempts, delay, mode, render_templates } = block;
    report.within("restart", |report| {
        let attempts = report.number("attempts", *attempts, 0..=u32::MAX);
        let interval = report.duration("interval", *interval);
        let delay = report.duration("delay", *delay);
        let modes = [("fail", RestartMode::Fail), ("delay", RestartMode::Delay)];
        let mode = report.choice("mode", mode.as_deref().unwrap_or_default(), &modes);

        at_least("interval", interval, MIN_RESTART_INTERVAL, report);
        fits(attempts, delay.saturating_mul(attempts), interval, report);
        report.require(
            attempts > 0 || mode != Some(RestartMode::Delay),
            r#"mode "delay" needs at least 1 attempt"#,
        );
        let (mode, render_templates) =
            (mode.unwrap_or(RestartMode::Fail), *render_templates == Some(true));
        model::RestartPolicy { attempts, interval, delay, mode, render_templates }
    })
}

pub(super) fn reschedule(
    block: ReschedulePolicy,
    kind: JobKind,
    report: &mut Report,
) -> model::ReschedulePolicy {
    let ReschedulePolicy { attempts, interval, delay, delay_function, max_delay, unlimited } =
        block;
    report.within("reschedule", |report| {
        let attempts = report.number("attempts", attempts, 0..=u32::MAX);
        let interval = report.duration("interval", interval);
        let unlimited = unlimited == Some(true);
        let functions = [
            ("constant", Backoff::Constant),
            ("exponential", Backoff::Exponential),
            ("fibonacci", Backoff::Fibonacci),
        ];
        let backoff = delay_function
            .filter(|name| !name.is_empty())
            .and_then(|name| report.choice("delay_function", &name, &functions));
        let policy = model::ReschedulePolicy {
            limit: match unlimited {
                true => RescheduleLimit::Unlimited,
                false => RescheduleLimit::Within { attempts, interval },
            },
            delay: report.duration("delay", delay),
            backoff: backoff.unwrap_or(Backoff::Constant),
            max_delay: report.duration("max_delay", max_delay),
        };
        if kind.runs_on_every_node() {
            report.problem(format_args!("a {} job cannot have this block", kind.name()));
        } else if unlimited && attempts > 0 {
            report.problem("attempts contradicts unlimited; set unlimited = false or attempts = 0");
        } else if unlimited || attempts > 0 {
            check_delays(&policy, report);
        }
        policy
    })
}

fn check_delays(policy: &model::ReschedulePolicy, report: &mut Report) {
    at_least("delay", policy.delay, MIN_RESCHEDULE_DELAY, report);
    if policy.backoff != Backoff::Constant {
        at_least("max_delay", policy.max_delay, policy.delay, report);
    }
    let RescheduleLimit::Within { attempts, interval } = policy.limit else { return };
    at_least("interval", interval, MIN_RESCHEDULE_INTERVAL, report);

    // Of delays that grow, Nomad asks only that the last one fits.
    let steps = 1..attempts.min(STEPS_TO_ANY_CEILING);
    let grown = |step: fn(Duration, Duration) -> Duration| {
        let first = (Duration::ZERO, policy.delay);
        let (_, last) = steps.clone().fold(first, |(before, now), _| (now, step(before, now)));
        last.min(policy.max_delay)
    };
    let needed = match policy.backoff {
        Backoff::Constant => policy.delay.saturating_mul(attempts),
        Backoff::Exponential => grown(|_, now| now.saturating_mul(2)),
        Backoff::Fibonacci => grown(Duration::saturating_add),
    };
    fits(attempts, needed, interval, report);
}

fn at_least(field: &str, value: Duration, least: Duration, report: &mut Report) {
    if value < least {
        let (least, value) = (format(least), format(value));
        report.problem(format_args!("{field} must be at least {least}, not {value}"));
    }
}

fn fits(attempts: u32, needed: Duration, interval: Duration, report: &mut Report) {
    if needed > interval {
        let (needed, interval) = (format(needed), format(interval));
        report.problem(format_args!(
            "with their delays, {attempts} attempts need an interval of {needed}, not {interval}"
        ));
    }
}
