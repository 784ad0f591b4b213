//! Regular expressions in Go's dialect, run by the `regex` crate.

mod folding;
pub mod former;
mod rules;
mod translate;

pub use regex::Regex;
use regex::RegexBuilder;
use regex_syntax::hir::{Hir, HirKind};

pub use self::rules::Rules;

/// Of groups, alternatives, sequences and repetitions. Compiling recurses this deep.
const MAX_NESTING: u32 = 64;
/// What a compiled pattern may remember from one search to the next.
const MAX_CACHE_BYTES: usize = 256 << 10;
/// The most that a pattern's compiled size times its groups may be: a search keeps every group at
/// every state.
const MAX_CAPTURE_BYTES: usize = 8 << 20;

/// None quotes the pattern, which a template may have made from a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is longer than {max_bytes} bytes")]
    TooLong { max_bytes: usize },
    #[error("it compiles to more than its size limit of {max_bytes} bytes")]
    TooLarge { max_bytes: usize },
    #[error("it ignores case in too many large classes")]
    TooManyFolds,
    #[error("it and the patterns before it ignore case in too many large classes")]
    TooManyFoldsInAll,
    #[error("{cause}")]
    Malformed { cause: String },
}

/// One that is yet to be compiled, so that its cost can be asked first.
pub struct Pattern {
    translated: String,
    /// Or more: every parenthesis counts.
    groups: usize,
}

impl Pattern {
    pub fn new(text: &str, max_bytes: usize) -> Result<Self, Error> {
        if text.len() > max_bytes {
            return Err(Error::TooLong { max_bytes });
        }
        Ok(Self { translated: translate::from_go(text), groups: text.matches('(').count() })
    }

    /// At most how many characters compiling visits to make classes ignore case.
    pub fn folded_characters(&self) -> usize {
        folding::characters(&self.translated)
    }

    /// Compiling spells out each of them before any limit of size applies.
    pub fn unicode_classes(&self) -> usize {
        [r"\p", r"\P"].iter().map(|escape| self.translated.matches(escape).count()).sum()
    }

    /// At how many places a search may have to try each byte, once counts are multiplied out.
    pub fn width(&self) -> usize {
        regex_syntax::parse(&self.translated).map_or(usize::MAX, |tree| width_of(&tree))
    }

    /// About the most memory that a search takes, if it was compiled within `max_bytes`.
    pub fn search_bytes(&self, max_bytes: usize) -> usize {
        max_bytes.saturating_mul(self.groups.max(1)).min(MAX_CAPTURE_BYTES)
    }

    /// A pattern with many groups gets less than `max_bytes`.
    pub fn compile(&self, max_bytes: usize) -> Result<Regex, Error> {
        let max_bytes = self.search_bytes(max_bytes) / self.groups.max(1);
        let mut builder = RegexBuilder::new(&self.translated);
        builder.size_limit(max_bytes).dfa_size_limit(MAX_CACHE_BYTES).nest_limit(MAX_NESTING);
        builder.build().map_err(|error| match error {
            regex::Error::CompiledTooBig(_) => Error::TooLarge { max_bytes },
            // The library's message shows the pattern, and only its last line does not.
            other => {
                let message = other.to_string();
                let cause = message.lines().last().unwrap_or_default();
                Error::Malformed { cause: cause.trim_start_matches("error: ").to_owned() }
            }
        })
    }
}

fn width_of(tree: &Hir) -> usize {
    let inner = tree.kind().subs().iter().map(width_of).fold(1, usize::saturating_add);
    match tree.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(it) => inner.saturating_mul(it.max.unwrap_or(it.min).max(1) as usize),
        _ => inner,
    }
}

/// How many bytes each expansion of `replacement` searches in vain, for the `}` of each `${`.
pub fn searched_bytes(replacement: &str) -> usize {
    let unclosed = replacement.rsplit('}').next().unwrap_or_default();
    unclosed.matches("${").count().saturating_mul(unclosed.len())
}
