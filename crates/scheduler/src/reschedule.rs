//! Whether a failed allocation is replaced, and how soon.

use std::time::Duration;

use model::{
    Allocation, Backoff, Phase, Reschedule, RescheduleLimit, ReschedulePolicy, StopReason,
    Timestamp,
};

/// An allocation carries one entry for each attempt, and must fit in a batch.
pub const MAX_RESCHEDULE_ATTEMPTS: u32 = 1000;

/// The back-off needs two entries. The rest are for people.
const MIN_HISTORY: u32 = 5;

/// The wait before `failed` is replaced, or `None` if its attempts are spent.
pub(crate) fn delay(policy: &ReschedulePolicy, failed: &Allocation) -> Option<Duration> {
    if let RescheduleLimit::Within { attempts, interval } = policy.limit {
        let since = failed_at(failed) - interval;
        let used = failed.reschedules.iter().filter(|earlier| earlier.at > since).count();
        if used >= attempts as usize {
            return None;
        }
    }
    Some(back_off(policy, failed))
}

/// By the server's clock, as a node's may be wrong.
pub(crate) fn failed_at(failed: &Allocation) -> Timestamp {
    failed.stamps.modified_at
}

fn back_off(policy: &ReschedulePolicy, failed: &Allocation) -> Duration {
    let (delay, last) = match (policy.backoff, &failed.reschedules[..]) {
        (Backoff::Exponential, [.., last]) => (last.delay.saturating_mul(2), last),
        // A delay that fell marks a fresh start, which opens with two equal delays.
        (Backoff::Fibonacci, [.., before, last]) if before.delay <= last.delay => {
            (before.delay.saturating_add(last.delay), last)
        }
        _ => return policy.delay,
    };
    if policy.max_delay.is_zero() || delay <= policy.max_delay {
        delay.max(policy.delay)
    } else if failed_at(failed).since(last.at) > policy.max_delay {
        // It outlived the longest delay, so this is a new trouble.
        policy.delay
    } else {
        policy.max_delay
    }
}

/// The history that the successor of `previous` starts with, once `previous` has its stop.
pub fn inherited_history(
    policy: Option<&ReschedulePolicy>,
    previous: &Allocation,
    now: Timestamp,
) -> Vec<Reschedule> {
    let mut history = previous.reschedules.clone();
    match (previous.stop.map(|stop| stop.reason), policy) {
        (Some(StopReason::Rescheduled), Some(policy)) if previous.status.phase == Phase::Failed => {
            let delay = back_off(policy, previous);
            history.push(Reschedule { at: now, failed: previous.id, node: previous.node, delay });
            let kept = match policy.limit {
                RescheduleLimit::Within { attempts, .. } => attempts.max(MIN_HISTORY),
                RescheduleLimit::Unlimited => MIN_HISTORY,
            };
            history.split_off(history.len().saturating_sub(kept as usize))
        }
        // A move is no fresh start.
        (Some(StopReason::NodeDown | StopReason::NodeUnsuitable), _) => history,
        (Some(StopReason::Fenced | StopReason::LeaseExpired), _) => history,
        (None, _) if previous.is_standing_by() => history,
        _ => Vec::new(),
    }
}
