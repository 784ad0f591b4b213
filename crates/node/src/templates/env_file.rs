//! The `KEY=value` lines of a template that has `env = true`.

use std::str::Chars;

use crate::environment::Variables;

/// Some editors begin a file with it.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// It names the line and never quotes it, as that may hold a secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} of what it rendered sets no variable: {problem}")]
pub(super) struct Error {
    line: usize,
    problem: &'static str,
}

pub(super) fn parse(text: &[u8]) -> Result<Variables, Error> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).zip(1..);
    let settings = lines.filter(|(text, _)| !text.is_empty() && !text.starts_with(b"#"));
    settings.map(|(text, line)| setting(text).map_err(|problem| Error { line, problem })).collect()
}

fn setting(line: &[u8]) -> Result<(String, String), &'static str> {
    let line = str::from_utf8(line).or(Err("it is not UTF-8"))?;
    let (name, value) = line.split_once('=').ok_or("it has no \"=\"")?;
    let name = name.strip_prefix("export ").unwrap_or(name).trim();
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_./".contains(c));
    if !is_valid {
        return Err(
            "a name starts with a letter or \"_\", and goes on with those, digits, \".\" or \"/\"",
        );
    }
    let value = unquote(value.trim_start())?;
    if value.contains('\0') { Err("it holds a NUL character") } else { Ok((name.into(), value)) }
}

/// Quoted and bare parts are joined. Space at the end, or before a comment, is no part of it.
fn unquote(text: &str) -> Result<String, &'static str> {
    let (mut value, mut kept, mut rest) = (String::new(), 0, text.chars());
    while let Some(next) = rest.next().filter(|next| *next != '#') {
        match next {
            '"' => value += &double_quoted(&mut rest)?,
            '\'' => {
                let (inside, after) = rest.as_str().split_once('\'').ok_or("a ' is not closed")?;
                value += inside;
                rest = after.chars();
            }
            bare => value.push(bare),
        }
        if !next.is_whitespace() {
            kept = value.len();
        }
    }
    value.truncate(kept);
    Ok(value)
}

/// Its escapes are JSON's, so that `toJSON` passes any text through.
fn double_quoted(rest: &mut Chars) -> Result<String, &'static str> {
    let mut json = String::from('"');
    loop {
        match rest.next().ok_or("a \" is not closed")? {
            '"' => return serde_json::from_str(&(json + "\"")).or(Err("it has a bad escape")),
            '\\' => json.extend(['\\'].into_iter().chain(rest.next())),
            '\t' => json += "\\t",
            other => json.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn lines_are_read_as_nomad_reads_them() {
        for (line, value) in [
            ("A = two words # note", "two words"),
            (r#"export A="a\nb\u00e9"'\n' x"#, "a\nb\u{e9}\\n x"),
            ("A=a#b", "a"),
            ("A=${NOMAD_JOB_NAME}", "${NOMAD_JOB_NAME}"),
            ("A=", ""),
            ("\u{feff}A=saved by Notepad\r\n", "saved by Notepad"),
            (r"A=a\nb", r"a\nb"),
            ("# note\n\n  A=first\r\nA=' last '  ", " last "),
        ] {
            assert_eq!(parse(line.as_bytes()).unwrap(), [("A".into(), value.into())].into());
        }
        for text in ["A", "A-B=1", "A=\"a\nb\"", "A=it's", "=1", r#"A="\u0000""#, r#"A="\q""#] {
            assert_eq!(parse(format!("B.c/d=1\n{text}").as_bytes()).unwrap_err().line, 2, "{text}");
        }
    }

    proptest! {
        #[test]
        fn any_text_comes_through_as_json_and_none_panics(text in "[^\\x00]{0,20}", noise in "[A=\"'\\\\# u\n]{0,12}") {
            let line = format!("A={}", serde_json::to_string(&text).unwrap());
            prop_assert_eq!(&parse(line.as_bytes()).unwrap()["A"], &text);
            let _ = parse(format!("A={noise}").as_bytes());
        }
    }
}
