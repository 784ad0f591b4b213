//! The restart policy: whether a task that has ended by itself runs again, and when.

use std::time::Duration;

use model::{AttemptId, RestartMode, RestartPolicy, RestartWindow, Timestamp};

/// Delays are stretched by up to this part of themselves, so that tasks which fail together do not
/// restart together.
const JITTER_DIVISOR: u32 = 4;

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    RestartAfter { delay: Duration, reason: &'static str },
    GiveUp { reason: String },
}

/// Counts the end of `attempt` against `window`.
pub(crate) fn judge(
    policy: &RestartPolicy,
    window: &mut Option<RestartWindow>,
    attempt: &AttemptId,
    now: Timestamp,
) -> Verdict {
    let current = window.filter(|open| open.opened_at <= now);
    let current = current.filter(|open| now.since(open.opened_at) < policy.interval);
    let open = window.insert(current.unwrap_or(RestartWindow { opened_at: now, used: 0 }));
    open.used = open.used.saturating_add(1);
    if open.used <= policy.attempts {
        let delay = policy.delay.saturating_add(jitter(policy.delay, attempt));
        return Verdict::RestartAfter { delay, reason: "Restart within policy" };
    }
    match policy.mode {
        RestartMode::Delay => Verdict::RestartAfter {
            delay: (open.opened_at + policy.interval).since(now),
            reason: "Exceeded allowed attempts, applying a delay",
        },
        RestartMode::Fail if policy.attempts == 0 => {
            Verdict::GiveUp { reason: "Policy allows no restarts".to_owned() }
        }
        RestartMode::Fail => Verdict::GiveUp {
            reason: format!(
                "Exceeded allowed attempts {} in interval {:?} and mode is \"fail\"",
                policy.attempts, policy.interval
            ),
        },
    }
}

/// No wait that [`judge`] orders is longer. One that seems to be has had the clock set back.
pub(crate) fn longest_wait(policy: &RestartPolicy) -> Duration {
    policy.interval.max(policy.delay.saturating_add(policy.delay / JITTER_DIVISOR))
}

/// Allocation ids are random, so they serve as the seed.
fn jitter(delay: Duration, attempt: &AttemptId) -> Duration {
    const STEPS: u32 = 1000;
    let seed = attempt.alloc.as_u128().wrapping_mul(u128::from(attempt.number));
    let step = u32::try_from(seed % u128::from(STEPS)).unwrap_or(0);
    delay / JITTER_DIVISOR / STEPS * step
}

#[cfg(test)]
mod tests {
    use model::AllocId;
    use proptest::prelude::*;

    use super::*;

    fn policy(attempts: u32, mode: RestartMode) -> RestartPolicy {
        let (interval, delay) = (Duration::from_secs(60), Duration::from_secs(4));
        RestartPolicy { attempts, interval, delay, mode, render_templates: false }
    }

    fn judge_at(policy: &RestartPolicy, window: &mut Option<RestartWindow>, at: u64) -> Verdict {
        let attempt = AttemptId { alloc: AllocId::from_u128(977), task: "t".into(), number: 3 };
        judge(policy, window, &attempt, Timestamp(0) + Duration::from_secs(at))
    }

    #[test]
    fn attempts_are_counted_within_an_interval_and_come_back_after_it() {
        let (policy, mut window) = (policy(2, RestartMode::Fail), None);
        let gave_up = [0, 10, 20, 60]
            .map(|at| matches!(judge_at(&policy, &mut window, at), Verdict::GiveUp { .. }));
        assert_eq!(gave_up, [false, false, true, false]);
    }

    #[test]
    fn delay_mode_waits_for_the_end_of_the_interval() {
        let (policy, mut window) = (policy(1, RestartMode::Delay), None);
        judge_at(&policy, &mut window, 0);
        let verdict = judge_at(&policy, &mut window, 45);
        assert!(matches!(verdict, Verdict::RestartAfter { delay, .. } if delay.as_secs() == 15));
    }

    proptest! {
        #[test]
        fn no_wait_exceeds_the_longest_however_the_clock_jumps(
            attempts in 0u32..4,
            times in prop::collection::vec(0u64..500, 1..20),
        ) {
            let (policy, mut window) = (policy(attempts, RestartMode::Delay), None);
            for at in times {
                let verdict = judge_at(&policy, &mut window, at);
                let within = |delay| delay <= longest_wait(&policy);
                let ok = matches!(verdict, Verdict::RestartAfter { delay, .. } if within(delay));
                prop_assert!(ok, "{verdict:?}");
            }
        }
    }
}
