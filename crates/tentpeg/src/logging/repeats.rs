//! Holds back the repeats of a line, and tells their number at ever longer intervals.
//!
//! Lines have the same *subject* if they come from one call, with the same message and ids. So one
//! allocation's trouble does not hide another's. The rest of a line is its *detail*.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::time::{Duration, Instant};

use super::Line;

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const GROWTH: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// A trouble that has not come for this long is over, and is news if it comes again.
const QUIET: Duration = Duration::from_secs(600);

/// The fields that may differ each time that one trouble recurs.
const DETAILS: [&str; 3] = ["error", "attempt", "peer"];
/// A new detail is shown at once, up to this many in one pause.
const MAX_DETAILS: usize = 5;
/// Past this many, the further lines of one call count as one subject.
const MAX_SUBJECTS: usize = 1024;

#[derive(Default)]
pub struct Repeats {
    /// By the hash of their subject.
    troubles: HashMap<u64, Trouble>,
    /// When ended troubles were last cleared away.
    swept_at: Option<Instant>,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Show(Line),
    /// [`Repeats::next_due`] may now be earlier.
    HeldFirst,
    Held,
}

struct Trouble {
    pause: Duration,
    pause_ends_at: Instant,
    last_seen_at: Instant,
    /// The hashes of the details that have been shown in this pause.
    shown: Vec<u64>,
    held: Option<Held>,
}

struct Held {
    latest: Line,
    detail: u64,
    count: u64,
}

impl Repeats {
    pub fn judge(&mut self, line: Line, now: Instant) -> Verdict {
        let fields = |is_detail| -> Vec<_> {
            line.fields.iter().filter(|(name, _)| DETAILS.contains(name) == is_detail).collect()
        };
        let mut subject = self.hash((line.site, &line.message, fields(false)));
        let detail = self.hash((subject, fields(true)));
        if !self.troubles.contains_key(&subject) && !self.make_room(now) {
            subject = self.hash(line.site);
        }
        let trouble = self.troubles.entry(subject).or_insert_with(|| Trouble::new(now));
        if trouble.is_over(now) {
            *trouble = Trouble::new(now);
        }
        trouble.judge(line, detail, now)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.troubles.values().filter_map(Trouble::due_at).min()
    }

    /// The latest of each subject's held lines, with their number, once its pause has ended.
    pub fn take_due(&mut self, now: Instant) -> Vec<Line> {
        let due = self.troubles.values_mut().filter(|it| it.due_at().is_some_and(|at| at <= now));
        due.filter_map(|trouble| trouble.end_pause(now)).collect()
    }

    pub fn take_all(&mut self) -> Vec<Line> {
        self.troubles.drain().filter_map(|(_, trouble)| Some(trouble.held?.into_line())).collect()
    }

    fn hash(&self, value: impl Hash) -> u64 {
        self.troubles.hasher().hash_one(value)
    }

    fn make_room(&mut self, now: Instant) -> bool {
        if self.swept_at.is_none_or(|at| now >= at + FIRST_PAUSE) {
            self.troubles.retain(|_, trouble| !trouble.is_over(now));
            self.swept_at = Some(now);
        }
        self.troubles.len() < MAX_SUBJECTS
    }
}

impl Trouble {
    fn new(now: Instant) -> Self {
        let (pause, pause_ends_at) = (FIRST_PAUSE, now + FIRST_PAUSE);
        Self { pause, pause_ends_at, last_seen_at: now, shown: Vec::new(), held: None }
    }

    fn is_over(&self, now: Instant) -> bool {
        self.held.is_none() && now >= self.last_seen_at + QUIET
    }

    fn due_at(&self) -> Option<Instant> {
        self.held.as_ref().map(|_| self.pause_ends_at.min(self.last_seen_at + QUIET))
    }

    fn judge(&mut self, line: Line, detail: u64, now: Instant) -> Verdict {
        self.last_seen_at = now;
        if self.shown.len() < MAX_DETAILS && !self.shown.contains(&detail) {
            self.shown.push(detail);
            return Verdict::Show(line);
        }
        let count = self.held.as_ref().map_or(0, |held| held.count) + 1;
        self.held = Some(Held { latest: line, detail, count });
        if now >= self.pause_ends_at {
            return self.end_pause(now).map_or(Verdict::Held, Verdict::Show);
        }
        if count == 1 { Verdict::HeldFirst } else { Verdict::Held }
    }

    fn end_pause(&mut self, now: Instant) -> Option<Line> {
        self.pause = LONGEST_PAUSE.min(self.pause * GROWTH);
        self.pause_ends_at = now + self.pause;
        let held = self.held.take();
        self.shown = held.iter().map(|held| held.detail).collect();
        held.map(Held::into_line)
    }
}

impl Held {
    fn into_line(mut self) -> Line {
        self.latest.fields.push((Line::REPEATS, self.count.into()));
        self.latest
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    fn failure(alloc: usize, error: &str) -> Line {
        let fields = vec![("alloc", alloc.into()), ("error", error.into())];
        Line { fields, ..Line::new(Level::WARN, "node", "here") }
    }

    /// Gives each line at its second. Returns when lines came out, and how many each stood for.
    fn play(lines: impl IntoIterator<Item = (u64, Line)>) -> Vec<(u64, u64)> {
        let (mut repeats, start, mut shown) = (Repeats::default(), Instant::now(), Vec::new());
        let mut show = |at: Instant, line: Line| {
            let count = line.fields.iter().find(|(name, _)| *name == Line::REPEATS);
            shown.push(((at - start).as_secs(), count.map_or(1, |it| it.1.as_u64().unwrap())));
        };
        for (second, line) in
            lines.into_iter().map(|(at, it)| (at, Some(it))).chain([(1 << 30, None)])
        {
            let now = start + Duration::from_secs(second);
            while let Some(at) = repeats.next_due().filter(|at| *at <= now) {
                repeats.take_due(at).into_iter().for_each(|line| show(at, line));
            }
            if let Some(Verdict::Show(line)) = line.map(|line| repeats.judge(line, now)) {
                show(now, line);
            }
            assert!(repeats.troubles.len() <= MAX_SUBJECTS + 1);
        }
        shown
    }

    fn total(shown: &[(u64, u64)]) -> u64 {
        shown.iter().map(|(_, count)| count).sum()
    }

    #[test]
    fn a_lasting_error_is_told_ever_less_often_and_none_goes_uncounted() {
        let shown = play((0..10_000).map(|second| (second, failure(1, "refused"))));
        let times: Vec<_> = shown.iter().map(|(at, _)| *at).collect();
        assert_eq!(times, [0, 5, 25, 105, 425, 1705, 5305, 8905, 9999 + QUIET.as_secs()]);
        assert_eq!(total(&shown), 10_000);
    }

    #[test]
    fn an_error_that_is_retried_slowly_backs_off_too() {
        let shown = play((0..200).map(|minute| (60 * minute, failure(1, "refused"))));
        assert!(shown.len() < 10 && total(&shown) == 200, "{shown:?}");
    }

    #[test]
    fn another_id_a_new_cause_and_a_relapse_are_news() {
        let lines = [
            (0, failure(1, "refused")),
            (1, failure(2, "refused")),
            (2, failure(1, "timed out")),
            (700, failure(1, "refused")),
            (701, failure(1, "refused")),
        ];
        assert_eq!(play(lines), [(0, 1), (1, 1), (2, 1), (700, 1), (705, 1)]);
    }

    #[test]
    fn neither_changing_words_nor_endless_ids_get_round_it() {
        let shown = play((0..5000).map(|second| (second, failure(1, &format!("port {second}")))));
        assert!(shown.len() < 50 && total(&shown) == 5000, "{shown:?}");

        let shown = play((0..3000).map(|alloc| (0, failure(alloc, "refused"))));
        assert_eq!((shown.len(), total(&shown)), (MAX_SUBJECTS + MAX_DETAILS + 1, 3000));
    }
}
