//! What it costs to make a pattern's classes ignore case. Compiling visits their characters one by
//! one, before any limit of size applies.

use std::convert::Infallible;

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{self, Ast, ClassSetBinaryOp, ClassSetItem, Flag, Flags, Visitor};

pub(super) const ALL_CHARACTERS: usize = char::MAX as usize + 1;

/// At most how many characters are visited. `pattern` has been translated.
pub(super) fn characters(pattern: &str) -> usize {
    let tree = Parser::new().parse(pattern).ok();
    tree.and_then(|tree| ast::visit(&tree, Folding::default()).ok()).unwrap_or(0)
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
    use crate::pattern::Pattern;

    #[test]
    fn only_wide_classes_that_ignore_case_are_costly() {
        let folded = |text| Pattern::new(text, 100).unwrap().folded_characters();
        for cheap in [r"\p{Any}[\s\S]", r"(?i)[a-z\w][^/]\S.", r"(?-i:\pL)", r"(?i)\pL("] {
            assert!(folded(cheap) < 100, "{cheap}");
        }
        for costly in [r"(?i)\p{Any}", r"(?si:[\s\S])", r"(?i)[a\W]", r"(?i)[\0-\x{10FFFF}]"] {
            assert!(folded(costly) > 1_000_000, "{costly}");
        }
    }
}
