//! What a user's regular expression costs beyond the size that the `regex` crate limits. Job files
//! and the API take patterns too, and ask here.

use std::convert::Infallible;

use regex_syntax::ast::parse::ParserBuilder;
use regex_syntax::ast::{
    self, Ast, ClassPerlKind, ClassSetBinaryOp, ClassSetItem, Flag, Flags, Visitor,
};

const ALL_CHARACTERS: usize = char::MAX as usize + 1;
/// About how many Unicode's `\w` has.
const WORD_CHARACTERS: usize = 150_000;

/// The most that a pattern's compiled size times its groups may be.
const MAX_CAPTURE_BYTES: usize = 8 << 20;

/// `most`, or less for a pattern with many groups: a search keeps every group at every state.
pub fn size_limit(pattern: &str, most: usize) -> usize {
    most.min(MAX_CAPTURE_BYTES / pattern.matches('(').count().max(1))
}

/// At most how many characters compiling visits, one by one, to make classes ignore case. That
/// comes before any limit of size.
pub fn folded_characters(pattern: &str) -> usize {
    let parsed = ParserBuilder::new().octal(true).build().parse(pattern);
    parsed.ok().and_then(|tree| ast::visit(&tree, Folding::default()).ok()).unwrap_or(0)
}

/// How many bytes each expansion of `replacement` searches in vain, for the `}` of each `${`.
pub fn searched_bytes(replacement: &str) -> usize {
    let unclosed = replacement.rsplit('}').next().unwrap_or_default();
    unclosed.matches("${").count().saturating_mul(unclosed.len())
}

#[derive(Default)]
struct Folding {
    ignores_case: bool,
    total: usize,
    /// Of the class that is being read: its size, and how often it is folded within its brackets.
    characters: usize,
    inner_folds: usize,
}

impl Folding {
    fn note(&mut self, flags: Option<&Flags>) {
        self.ignores_case |=
            flags.and_then(|it| it.flag_state(Flag::CaseInsensitive)) == Some(true);
    }
}

impl Visitor for Folding {
    type Output = usize;
    type Err = Infallible;

    fn finish(self) -> Result<usize, Infallible> {
        Ok(if self.ignores_case { self.total } else { 0 })
    }

    fn visit_post(&mut self, node: &Ast) -> Result<(), Infallible> {
        match node {
            Ast::Flags(set) => self.note(Some(&set.flags)),
            Ast::Group(group) => self.note(group.flags()),
            Ast::ClassUnicode(_) => self.total += ALL_CHARACTERS,
            Ast::ClassBracketed(_) => {
                self.total += self.characters.min(ALL_CHARACTERS) * (1 + self.inner_folds);
                (self.characters, self.inner_folds) = (0, 0);
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        self.inner_folds +=
            usize::from(matches!(item, ClassSetItem::Bracketed(_) | ClassSetItem::Unicode(_)));
        self.characters += match item {
            ClassSetItem::Range(range) => (range.start.c..=range.end.c).size_hint().0,
            ClassSetItem::Unicode(_) => ALL_CHARACTERS,
            ClassSetItem::Ascii(class) if class.negated => ALL_CHARACTERS,
            ClassSetItem::Bracketed(class) if class.negated => ALL_CHARACTERS,
            ClassSetItem::Perl(class) if class.negated => ALL_CHARACTERS,
            ClassSetItem::Perl(class) if class.kind == ClassPerlKind::Word => WORD_CHARACTERS,
            _ => 1,
        };
        Ok(())
    }

    fn visit_class_set_binary_op_pre(&mut self, _: &ClassSetBinaryOp) -> Result<(), Infallible> {
        self.inner_folds += 2;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_wide_classes_that_ignore_case_are_costly() {
        for cheap in [r"\p{Any}[\s\S]", r"(?i)[a-z0-9][^/]\S.", r"(?-i:\pL)", r"(?i)\pL("] {
            assert!(folded_characters(cheap) < 100, "{cheap}");
        }
        for costly in [r"(?i)\p{Any}", r"(?si:[\s\S])", r"(?i)[a[^b]]", r"(?i)[\0-\x{10FFFF}]"] {
            assert!(folded_characters(costly) > 1_000_000, "{costly}");
        }
    }
}
