//! Gathers what is wrong with a job or a volume, and where.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use model::BadSetting;

use super::Invalid;
use crate::job::Nanoseconds;
use crate::suggest::{did_you_mean, quoted};

/// More than anyone reads, and it bounds the answer.
const MAX_LINES: usize = 100;

/// Nobody means a duration below this: they wrote `30` for `"30s"`.
const ONE_MILLISECOND: Nanoseconds = 1_000_000;

#[derive(Default)]
pub(super) struct Report {
    /// Empty, or ends in `: `.
    place: String,
    problems: Vec<String>,
    unlisted: usize,
    warnings: Vec<String>,
    /// Those of one submission share a limit.
    pub patterns: dialect::pattern::Rules,
}

impl Report {
    /// The warnings, if there was no problem.
    pub fn finish(mut self) -> Result<Vec<String>, Invalid> {
        if self.unlisted > 0 {
            self.problems.push(format!("and {} more", self.unlisted));
        }
        match self.problems.as_slice() {
            [] => Ok(self.warnings),
            _ => Err(Invalid { problems: self.problems }),
        }
    }

    pub fn within<T>(&mut self, block: impl Display, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.place.len();
        self.place += &format!("{block}: ");
        let result = walk(self);
        self.place.truncate(outer);
        result
    }

    /// Walks blocks that have no names, and so are counted from 1.
    pub fn each<B, T>(
        &mut self,
        name: &str,
        blocks: Vec<B>,
        mut read: impl FnMut(B, &mut Self) -> Option<T>,
    ) -> Vec<T> {
        let read = |(number, block): (usize, B)| {
            self.within(format_args!("{name} {number}"), |report| read(block, report))
        };
        (1..).zip(blocks).filter_map(read).collect()
    }

    pub fn problem(&mut self, message: impl Display) {
        if self.problems.len() < MAX_LINES {
            self.problems.push(format!("{}{message}", self.place));
        } else {
            self.unlisted += 1;
        }
    }

    pub fn require(&mut self, holds: bool, message: impl Display) {
        if !holds {
            self.problem(message);
        }
    }

    pub fn warn(&mut self, message: impl Display) {
        if self.warnings.len() < MAX_LINES {
            self.warnings.push(format!("{}{message}", self.place));
        }
    }

    /// Refuses each field that is given, by its name in a job file.
    pub fn refuse(&mut self, fields: &[(&str, bool)]) {
        for (name, given) in fields {
            self.require(!given, format_args!("{name} is not supported yet"));
        }
    }

    /// Refuses a feature that Tentpeg is not meant to have, and says why or what to use.
    pub fn rule_out(&mut self, name: impl Display, given: bool, reason: &str) {
        self.require(!given, format_args!("{name} is not supported: {reason}"));
    }

    /// Stands in the nearest end of the range for a value outside it.
    pub fn number<T>(&mut self, field: &str, value: Option<i64>, range: RangeInclusive<T>) -> T
    where
        T: Copy + Into<i64> + TryFrom<i64>,
    {
        let value = value.unwrap_or(0);
        let (least, most) = ((*range.start()).into(), (*range.end()).into());
        self.require(value >= least, format_args!("{field} must be at least {least}, not {value}"));
        self.require(value <= most, format_args!("{field} must be at most {most}, not {value}"));
        T::try_from(value.clamp(least, most)).unwrap_or(*range.start())
    }

    pub fn duration(&mut self, field: &str, value: Option<Nanoseconds>) -> Duration {
        let nanoseconds = u64::try_from(value.unwrap_or(0));
        self.require(nanoseconds.is_ok(), format_args!("{field} cannot be negative"));
        if let Some(bare @ 1..ONE_MILLISECOND) = value {
            self.warn(format_args!(
                "{field} is {bare} nanoseconds, as a number with no unit counts those; \
                 did you mean \"{bare}s\"?"
            ));
        }
        Duration::from_nanos(nanoseconds.unwrap_or(0))
    }

    pub fn choice<T: Copy>(&mut self, field: &str, word: &str, known: &[(&str, T)]) -> Option<T> {
        let chosen = known.iter().find(|(name, _)| *name == word);
        if chosen.is_none() {
            let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
            let hint = did_you_mean(word, names.iter().copied());
            let (names, word) = (names.join(", "), quoted(word));
            self.problem(format_args!("{field} must be one of {names}, not {word}{hint}"));
        }
        chosen.map(|(_, value)| *value)
    }

    pub fn setting<T>(&mut self, field: &str, parsed: Result<T, BadSetting>) -> Option<T> {
        parsed.map_err(|cause| self.problem(format_args!("{field}: {cause}"))).ok()
    }

    /// A name that goes into paths, variables and tables.
    pub fn name(&mut self, field: &str, name: &str, max_bytes: usize) {
        self.require(!name.is_empty(), format_args!("{field} is missing"));
        self.require(
            name.len() <= max_bytes,
            format_args!("{field} is longer than {max_bytes} bytes"),
        );
        self.require(
            !name.contains(char::is_control),
            format_args!("{field} cannot hold a control character"),
        );
    }

    pub fn distinct<'a>(&mut self, block: &str, names: impl Iterator<Item = &'a str>) {
        let mut seen = BTreeSet::new();
        for name in names.filter(|name| !seen.insert(*name)) {
            self.problem(format_args!("{block} {} is defined more than once", quoted(name)));
        }
    }

    /// Text that the kernel is handed as a C string. It may be a secret, so it is not shown.
    pub fn no_nul(&mut self, field: impl Display, text: &str) {
        self.require(!text.contains('\0'), format_args!("{field} cannot hold a NUL byte"));
    }

    /// Entries that become environment variables.
    pub fn variables(&mut self, block: &str, entries: &BTreeMap<String, String>) {
        for (name, value) in entries {
            self.require(
                !name.is_empty() && !name.contains(['=', '\0']),
                format_args!(
                    "{block}: {} cannot name a variable: it is empty, or holds \"=\" or a NUL byte",
                    quoted(name)
                ),
            );
            self.no_nul(format_args!("{block}: the value of {}", quoted(name)), value);
        }
    }
}
