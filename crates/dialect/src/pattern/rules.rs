//! Patterns that test a name or an attribute: those of a job's constraints, or of a filter.

use super::folding::ALL_CHARACTERS;
use super::{Error, Pattern, Regex};

/// Far more than any such rule needs.
pub(super) const MAX_BYTES: usize = 1024;
/// Compiling this much takes some milliseconds.
pub(super) const MAX_COMPILED_BYTES: usize = 1 << 20;
/// Folding a class of every character takes about 10 ms. The rest is for small classes.
const MAX_FOLDED: usize = 4 * ALL_CHARACTERS + 50_000;
const MAX_FOLDED_IN_ALL: usize = 4 * MAX_FOLDED;

/// Compiles the rules of one job, volume or filter, which share a limit.
#[derive(Debug, Default)]
pub struct Rules {
    folded: usize,
}

impl Rules {
    pub fn compile(&mut self, text: &str) -> Result<Regex, Error> {
        self.admit(text)?.compile(MAX_COMPILED_BYTES)
    }

    /// With its [width](Pattern::width), for a caller that pays for each search.
    pub fn compile_and_measure(&mut self, text: &str) -> Result<(Regex, usize), Error> {
        let pattern = self.admit(text)?;
        Ok((pattern.compile(MAX_COMPILED_BYTES)?, pattern.width()))
    }

    fn admit(&mut self, text: &str) -> Result<Pattern, Error> {
        let pattern = Pattern::new(text, MAX_BYTES)?;
        match pattern.folded_characters() {
            folded if folded > MAX_FOLDED => Err(Error::TooManyFolds),
            folded if self.folded + folded > MAX_FOLDED_IN_ALL => Err(Error::TooManyFoldsInAll),
            folded => {
                self.folded += folded;
                Ok(pattern)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_refuses_a_rule() {
        let refusal = |text: &str| Rules::default().compile(text).unwrap_err().to_string();
        for (text, cause) in [
            ("a".repeat(1025), "longer than 1024 bytes"),
            ("((a{99}){99}){99}".to_owned(), "size limit of 1048576"),
            (format!("{}x{{999}}", "()".repeat(500)), "size limit of 16777"),
            (format!("{}{}", "(".repeat(65), ")".repeat(65)), "maximum number of nested"),
            (format!("(?i){}", r"[\s\S]".repeat(5)), "it ignores case in too many"),
        ] {
            assert!(refusal(&text).contains(cause), "{}", refusal(&text));
        }
    }

    #[test]
    fn rules_share_the_limit_on_folding() {
        let mut rules = Rules { folded: MAX_FOLDED_IN_ALL - 3 * ALL_CHARACTERS };
        rules.compile(r"(?i)\pN\pN").unwrap();
        assert_eq!(rules.compile(r"(?i)\pN\pN").err(), Some(Error::TooManyFoldsInAll));
        rules.compile(r"(?i)\w{200}").unwrap();
    }
}
