//! How large a restart's batches are, and what happens between them.

use std::str::FromStr;
use std::time::Duration;

use anyhow::Result;
use api::duration;

use crate::cli::confirm::{ask, confirm};
use crate::cli::monitor::headline;

const UNANSWERED: &str = "the restart was given up, as there was no answer; -yes answers for you";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BatchSize {
    Count(usize),
    Percent(usize),
}

impl BatchSize {
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (total * percent).div_ceil(100).max(1),
        }
    }
}

impl FromStr for BatchSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.strip_suffix('%').map(str::parse), text.parse()) {
            (Some(Ok(percent @ 1..=100)), _) => Ok(Self::Percent(percent)),
            (None, Ok(count @ 1..)) => Ok(Self::Count(count)),
            _ => Err("expected a number from 1, or a percentage from 1% to 100%"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    For(Duration),
    Ask,
}

impl FromStr for Pause {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "ask" => Ok(Self::Ask),
            _ => duration::parse_unsigned(text).map(Self::For).ok_or("expected ask, or as in 30s"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum OnError {
    Ask,
    Fail,
}

pub struct Pace {
    pub pause: Pause,
    pub on_error: OnError,
    pub yes: bool,
}

impl Pace {
    /// Waits or asks after a batch, and says whether to begin the next.
    pub fn goes_on(&mut self, had_error: bool) -> Result<bool> {
        if had_error && !self.forgives()? {
            return Ok(false);
        }
        while self.pause == Pause::Ask && !self.yes {
            match ask("Proceed with next batch? [Y/n/<duration>]", UNANSWERED)?.as_str() {
                "" | "y" | "yes" => return Ok(true),
                "n" | "no" => return Ok(false),
                other => self.pause = other.parse().unwrap_or(Pause::Ask),
            }
        }
        if let Pause::For(wait) = self.pause
            && !wait.is_zero()
        {
            let wait_text = duration::format(wait);
            headline(format!("Waiting {wait_text} before restarting the next batch"))?;
            std::thread::sleep(wait);
        }
        Ok(true)
    }

    fn forgives(&self) -> Result<bool> {
        match self.on_error {
            OnError::Fail => Ok(false),
            OnError::Ask => Ok(self.yes || confirm("Ignore the errors and proceed?", UNANSWERED)?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_never_empty_and_a_percentage_is_rounded_up() {
        let of_five = |text: &str| text.parse::<BatchSize>().ok().map(|size| size.of(5));
        assert_eq!(["2", "1%", "41%", "100%"].map(of_five), [2, 1, 3, 5].map(Some));
        assert_eq!(["0", "0%", "101%", "-1", "%", ""].map(of_five), [None; 6]);
    }

    #[test]
    fn yes_forgives_an_error_unless_told_to_fail() {
        for (on_error, expected) in [(OnError::Ask, true), (OnError::Fail, false)] {
            let mut pace = Pace { pause: Pause::Ask, on_error, yes: true };
            assert_eq!(pace.goes_on(true).unwrap(), expected);
        }
    }
}
