//! Rewrites what Go reads otherwise than the `regex` crate does.
//!
//! In Go `\d`, `\s`, `\w` and `\b` are of ASCII, `\Q` and `\E` quote, `\0` starts an octal code, a
//! class has no class or operator inside it, and a brace that starts no count is itself. What is
//! malformed is passed on, for the crate to refuse.

/// Outside a class. Unlike a class of their members, these are cheap to fold.
const NEGATED: [(char, &str); 3] =
    [('D', "[^[:digit:]]"), ('W', "[^[:word:]]"), ('S', r"[^\t\n\f\r\x20]")];

pub(super) fn from_go(pattern: &str) -> String {
    let mut translator = Translator { rest: pattern, result: String::new() };
    while let Some(character) = translator.next() {
        match character {
            '\\' => translator.escape(),
            '[' => translator.class(),
            '{' if !starts_count(translator.rest) => translator.result += r"\{",
            plain => translator.result.push(plain),
        }
    }
    translator.result
}

struct Translator<'a> {
    rest: &'a str,
    result: String,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|next| self.rest = &self.rest[next.len_utf8()..])
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        taken
    }

    fn eat(&mut self, mark: char) -> bool {
        self.rest.strip_prefix(mark).inspect(|rest| self.rest = rest).is_some()
    }

    /// Copies all up to and with `end`, if that is ahead.
    fn copy_through(&mut self, end: &str) {
        let copied = self.take(self.rest.find(end).map_or(0, |at| at + end.len()));
        self.result += copied;
    }

    /// After a backslash outside a class.
    fn escape(&mut self) {
        if self.eat('Q') {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.result += &regex::escape(quoted);
            self.rest = rest;
        } else if let Some(edge) = ['b', 'B'].into_iter().find(|edge| self.eat(*edge)) {
            self.result += &format!(r"(?-u:\{edge})");
        } else if let Some((_, class)) = NEGATED.into_iter().find(|(letter, _)| self.eat(*letter)) {
            self.result += class;
        } else if let Some(members) = self.perl_class() {
            self.result.extend(["[", members, "]"]);
        } else {
            self.other_escape();
        }
    }

    /// The members of the class that the next letter names, if it names one.
    fn perl_class(&mut self) -> Option<&'static str> {
        let classes = [
            ('d', "[:digit:]"),
            ('D', "[:^digit:]"),
            ('w', "[:word:]"),
            ('W', "[:^word:]"),
            ('s', r"\t\n\f\r\x20"),
            ('S', r"[:^space:]\v"),
        ];
        classes.into_iter().find(|(letter, _)| self.eat(*letter)).map(|(_, members)| members)
    }

    /// One that stands for a character, or for a class of Unicode's.
    fn other_escape(&mut self) {
        let is_octal = |byte: &u8| matches!(byte, b'0'..=b'7');
        let digits = self.rest.bytes().take(3).take_while(is_octal).count();
        // One digit alone would be a back-reference.
        if digits > 1 || self.rest.starts_with('0') {
            let code = u32::from_str_radix(self.take(digits), 8).unwrap_or_default();
            return self.result += &format!(r"\x{{{code:x}}}");
        }
        match self.next() {
            Some(angle @ ('<' | '>')) => self.result.push(angle),
            Some(letter @ ('p' | 'P' | 'x')) => {
                self.result.extend(['\\', letter]);
                if self.rest.starts_with('{') {
                    return self.copy_through("}");
                }
                for _ in 0..if letter == 'x' { 2 } else { 1 } {
                    let next = self.next();
                    self.result.extend(next);
                }
            }
            other => self.result.extend(['\\'].into_iter().chain(other)),
        }
    }

    /// After the bracket that opens it. A `]` that comes first is a member.
    fn class(&mut self) {
        let opening = if self.eat('^') { "[^" } else { "[" };
        self.result += opening;
        while !self.rest.is_empty() {
            let is_character = self.member();
            if is_character && !self.rest.starts_with("-]") && self.eat('-') {
                self.result.push('-');
                self.member();
            }
            if self.eat(']') {
                return self.result.push(']');
            }
        }
    }

    /// Whether it was one character, which can start a range.
    fn member(&mut self) -> bool {
        if starts_named_class(self.rest) {
            self.copy_through(":]");
            return false;
        }
        match self.next() {
            Some('\\') if let Some(members) = self.perl_class() => {
                self.result += members;
                false
            }
            Some('\\') => {
                let is_class = self.rest.starts_with(['p', 'P']);
                self.other_escape();
                !is_class
            }
            Some(character) => {
                self.result += &regex::escape(character.encode_utf8(&mut [0; 4]));
                true
            }
            None => false,
        }
    }
}

/// As `[:alpha:]` and `[:^alpha:]` do.
fn starts_named_class(text: &str) -> bool {
    let Some(name) = text.strip_prefix("[:") else { return false };
    let name = name.strip_prefix('^').unwrap_or(name);
    let after = name.trim_start_matches(|next: char| next.is_ascii_lowercase());
    after.len() < name.len() && after.starts_with(":]")
}

/// As `2}`, `2,}` and `2,5}` do.
fn starts_count(after_brace: &str) -> bool {
    let is_digit = |next: char| next.is_ascii_digit();
    let after_least = after_brace.trim_start_matches(is_digit);
    let most = after_least.strip_prefix(',').unwrap_or(after_least);
    after_brace.starts_with(is_digit) && most.trim_start_matches(is_digit).starts_with('}')
}

#[cfg(test)]
mod tests {
    use crate::pattern::Rules;

    #[test]
    fn a_pattern_means_what_it_does_in_go() {
        for (pattern, matching, other) in [
            (r"\w\d\s", "_1 ", "é1 "),
            (r"\W\D\S", "é٣\x0b", "é3a"),
            (r"[\w-]+", "a-b", "é"),
            (r"[\s-a]+", " -a", "+"),
            (r"[^\S]", "\t", "\x0b"),
            (r"(?i)[\W]", "é", "k"),
            (r"(?i)\D\W\D\W\D", "a-b.c", "akb.c"),
            (r"é\bx", "éx", "ex"),
            (r".", "é", "ab"),
            (r"\Q.[\E+", ".[[", "a["),
            (r"a\Q*", "a*", "aa"),
            (r"\0\101\<", "\0A<", "0101<"),
            (r"a{b}{,2}{1,2,3}", "a{b}{,2}{1,2,3}", "a"),
            (r"a{2}b{1,}\x{e9}{1,2}", "aabé", "abé"),
            (r"[]a[]+", "]a[", "b"),
            (r"[^]]", "a", "]"),
            (r"[a&&b~~]+", "a&b~", "c"),
            (r"[+--]+", "+,-", "."),
            (r"[a-c-e]+", "b-e", "d"),
            (r"[[:upper:]\x41-\x43\pN-]+", "Z٣-", "a"),
            (r"[[:a]+", "[:a", "b"),
        ] {
            let regex = Rules::default().compile(pattern).unwrap();
            let is_whole = |text: &str| regex.find(text).is_some_and(|it| it.len() == text.len());
            assert!(is_whole(matching) && !is_whole(other), "{pattern}");
        }
    }

    #[test]
    fn what_go_refuses_is_refused() {
        for pattern in [r"(a)\1", "(?=a)", "[a", "[]", "[a-", "[b-a]", r"a\", r"\p{"] {
            assert!(Rules::default().compile(pattern).is_err(), "{pattern}");
        }
    }
}
