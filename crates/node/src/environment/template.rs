//! Replaces the `${...}` references in a job's text.
//!
//! A reference to something unknown stays as it is, since it may be meant for a shell.

/// The most that the kernel passes to a program as one argument or variable.
pub(super) const MAX_BYTES: usize = 128 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// Of `env` and `meta`, which has no escapes.
    Plain,
    /// Of a driver's `config`, where `$${` stands for `${`, and `%%{` for `%{`.
    Config,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("it grows beyond {} KiB, the most that a program can be given", MAX_BYTES >> 10)]
    TooLong,
    #[error("with those before it, it takes over {} MiB", super::MAX_TOTAL_BYTES >> 20)]
    TooMuch,
    #[error("its references nest over {} deep", super::MAX_NESTING)]
    TooDeep,
    #[error("it holds a NUL character")]
    Nul,
    #[error("a variable's name cannot be empty or hold \"=\"")]
    BadName,
}

/// What `look_up` returns is not searched for further references.
pub(super) fn expand(
    text: &str,
    syntax: Syntax,
    mut look_up: impl FnMut(&str) -> Result<Option<String>, Problem>,
) -> Result<String, Problem> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some(first) = rest.chars().next() {
        if syntax == Syntax::Config && (rest.starts_with("$${") || rest.starts_with("%%{")) {
            expanded.push_str(&rest[1..3]);
            rest = &rest[3..];
        } else if let Some((name, after)) = reference(rest)
            && let Some(value) = look_up(name)?
        {
            expanded.push_str(&value);
            rest = after;
        } else {
            expanded.push(first);
            rest = &rest[first.len_utf8()..];
        }
        if expanded.len() > MAX_BYTES {
            return Err(Problem::TooLong);
        }
    }
    if expanded.contains('\0') { Err(Problem::Nul) } else { Ok(expanded) }
}

/// The name in the reference that `text` starts with, and the text after it.
fn reference(text: &str) -> Option<(&str, &str)> {
    let inside = text.strip_prefix("${")?;
    // Stopping at `$` finds the inner reference of `${A:-${B}}`, and keeps the scan linear.
    let (name, after) = inside.split_at(inside.find(['}', '$'])?);
    Some((name.trim(), after.strip_prefix('}')?))
}

/// Rewrites `attr["a.b"]` as `attr.a.b`.
pub(super) fn dotted(reference: &str) -> String {
    reference.replace("[\"", ".").replace("\"]", "")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn with_a(text: &str, syntax: Syntax, value: &str) -> Result<String, Problem> {
        expand(text, syntax, |name| Ok((name == "A").then(|| value.to_owned())))
    }

    #[test]
    fn known_references_are_replaced_and_shell_syntax_is_kept() {
        for (text, plain, config) in [
            ("${A}/${ A }", "a/a", "a/a"),
            ("$${A}", "$a", "${A}"),
            ("%%{x} %{x} %%", "%%{x} %{x} %%", "%{x} %{x} %%"),
            ("${B:-${A}}", "${B:-a}", "${B:-a}"),
            (
                "$A $$ ${B} ${A:-x} ${#A} ${",
                "$A $$ ${B} ${A:-x} ${#A} ${",
                "$A $$ ${B} ${A:-x} ${#A} ${",
            ),
        ] {
            assert_eq!(with_a(text, Syntax::Plain, "a").unwrap(), plain);
            assert_eq!(with_a(text, Syntax::Config, "a").unwrap(), config);
        }
    }

    proptest! {
        #[test]
        fn text_with_no_known_reference_is_unchanged(text in r#"[${}%B:"\[\] é-]{0,30}"#) {
            prop_assert_eq!(with_a(&text, Syntax::Plain, "a"), Ok(text));
        }

        #[test]
        fn a_value_goes_in_as_it_is(
            pieces in prop::collection::vec("[${}%B é]{0,6}", 1..5),
            value in r"(\$\{A\}|[${}%é]){0,6}",
        ) {
            prop_assert_eq!(with_a(&pieces.join("${A}"), Syntax::Plain, &value), Ok(pieces.join(&value)));
        }

        #[test]
        fn escaped_text_comes_back_whole(text in r"(\$\{A\}|%\{|[${}%A é]){0,12}") {
            let escaped = text.replace("${", "$${").replace("%{", "%%{");
            prop_assert_eq!(with_a(&escaped, Syntax::Config, "a"), Ok(text));
        }
    }
}
