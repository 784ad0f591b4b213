//! One check: when it runs next, and what its results so far come to.

use std::sync::Arc;

use model::{Health, Now, Thresholds, Timestamp, Uptime};

use super::Aim;

/// What one run of a check found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reading {
    /// `None` if the node could not make the check, which says nothing of the service.
    pub health: Option<Health>,
    pub output: String,
    /// Of an answer in HTTP.
    pub status_code: Option<u16>,
}

#[derive(Debug)]
pub(super) struct CheckWatch {
    pub aim: Arc<Aim>,
    pub health: Health,
    pub latest: Option<(Timestamp, Reading)>,
    /// The running attempt of each task behind its service, as its results are of those.
    pub attempts: Vec<Option<u32>>,
    pub under_way: Option<u64>,
    pub due: Uptime,
    began: Uptime,
    successes: u32,
    failures: u32,
    /// Unhealthy results in a row since its grace.
    strikes: u32,
    /// The best result that this agent has seen for itself.
    best: Health,
}

impl CheckWatch {
    /// It takes `health` over from before, and nothing else.
    pub fn new(aim: Arc<Aim>, health: Health, attempts: Vec<Option<u32>>, now: Uptime) -> Self {
        Self {
            aim,
            health,
            latest: None,
            attempts,
            under_way: None,
            due: now,
            began: now,
            successes: 0,
            failures: 0,
            strikes: 0,
            best: Health::Critical,
        }
    }

    pub fn take(&mut self, reading: Reading, now: Now) {
        self.under_way = None;
        if let Some(found) = reading.health {
            self.best = self.best.min(found);
            self.tally(found);
            self.count_strike(found, now.uptime);
        }
        self.latest = Some((now.wall, reading));
    }

    fn tally(&mut self, found: Health) {
        let run = |count: u32, goes_on: bool| if goes_on { count.saturating_add(1) } else { 0 };
        self.successes = run(self.successes, found == Health::Passing);
        self.failures = run(self.failures, found == Health::Critical);
        let Thresholds {
            success_before_passing,
            failures_before_warning,
            failures_before_critical,
        } = self.aim.check.thresholds;
        self.health = match found {
            Health::Passing if self.successes < success_before_passing => self.health,
            // The thresholds keep an instance in service. They do not excuse one that never was.
            Health::Critical
                if self.failures < failures_before_critical && self.health.is_serving() =>
            {
                let warns = (1..=self.failures).contains(&failures_before_warning);
                if warns { Health::Warning } else { self.health }
            }
            found => found,
        };
    }

    fn count_strike(&mut self, found: Health, now: Uptime) {
        let Some(policy) = self.aim.check.restart else { return };
        let tolerated = if policy.ignore_warnings { Health::Warning } else { Health::Passing };
        let counts =
            found > tolerated && self.health > tolerated && now >= self.began + policy.grace;
        self.strikes = if counts { self.strikes.saturating_add(1) } else { 0 };
    }

    /// Says so once for each `limit` of unhealthy results.
    pub fn take_restart(&mut self) -> bool {
        let limit = self.aim.check.restart.map_or(0, |policy| policy.limit);
        let is_due = (1..=self.strikes).contains(&limit);
        if is_due {
            self.strikes = 0;
        }
        is_due
    }

    /// A health that was only inherited, or given as `initial_status`, is no evidence.
    pub fn satisfies_probation(&self) -> bool {
        let asked = self.aim.check.on_update;
        asked.accepts(self.health) && asked.accepts(self.best)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use model::{Check, CheckRestart};
    use proptest::prelude::*;

    use super::*;

    fn watch(check: Check) -> CheckWatch {
        let (health, aim) =
            (check.initial, Aim { id: "id".into(), check, host: "".into(), port: 0 });
        CheckWatch::new(Arc::new(aim), health, Vec::new(), Uptime(0))
    }

    fn take(watch: &mut CheckWatch, health: Option<Health>, second: usize) {
        let uptime = Uptime(0) + Duration::from_secs(second as u64);
        let reading = Reading { health, output: String::new(), status_code: None };
        watch.take(reading, Now { wall: Timestamp(0), uptime });
    }

    fn ends_with(results: &[Health], count: u32, test: impl Fn(Health) -> bool) -> bool {
        results.iter().rev().take_while(|it| test(**it)).count() >= count.max(1) as usize
    }

    fn health(among: &'static [Health]) -> impl Strategy<Value = Health> {
        prop::sample::select(among)
    }

    proptest! {
        #[test]
        fn health_changes_exactly_when_a_threshold_is_reached(
            (to_pass, to_warn, to_fail) in (0u32..4, 0u32..4, 0u32..4),
            initial in health(&[Health::Passing, Health::Warning, Health::Pending, Health::Critical]),
            results in prop::collection::vec(health(&[Health::Passing, Health::Critical]), 1..30),
        ) {
            let thresholds = Thresholds {
                success_before_passing: to_pass,
                failures_before_warning: to_warn,
                failures_before_critical: to_fail,
            };
            let mut watch = watch(Check { initial, thresholds, ..Check::default() });
            for (second, result) in results.iter().enumerate() {
                let (before, so_far) = (watch.health, &results[..=second]);
                take(&mut watch, None, second);
                prop_assert_eq!(watch.health, before, "a run that was not made changed it");
                take(&mut watch, Some(*result), second);
                let failed = |count| ends_with(so_far, count, |it| it == Health::Critical);
                let expected = if ends_with(so_far, to_pass, |it| it == Health::Passing) {
                    Health::Passing
                } else if failed(to_fail) || (failed(1) && !before.is_serving()) {
                    Health::Critical
                } else if to_warn > 0 && failed(to_warn) {
                    Health::Warning
                } else {
                    before
                };
                prop_assert_eq!(watch.health, expected);
                prop_assert!(!watch.satisfies_probation() || so_far.contains(&Health::Passing));
            }
        }

        #[test]
        fn a_restart_takes_its_limit_of_bad_results_in_a_row_after_the_grace(
            (limit, grace, ignore_warnings) in (0u32..4, 0usize..6, any::<bool>()),
            results in prop::collection::vec(
                health(&[Health::Passing, Health::Warning, Health::Critical, Health::Critical]),
                1..30,
            ),
        ) {
            let policy = CheckRestart { limit, grace: Duration::from_secs(grace as u64), ignore_warnings };
            let mut watch = watch(Check { restart: Some(policy), ..Check::default() });
            let is_bad = |it| it == Health::Critical || (it == Health::Warning && !ignore_warnings);
            let mut counts_from = grace;
            for (second, result) in results.iter().enumerate() {
                take(&mut watch, Some(*result), second);
                let counted = results.get(counts_from..=second).unwrap_or_default();
                let expected = limit > 0 && ends_with(counted, limit, is_bad);
                prop_assert_eq!(watch.take_restart(), expected);
                if expected {
                    counts_from = second + 1;
                }
            }
        }
    }
}
