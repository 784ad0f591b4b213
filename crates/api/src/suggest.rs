//! People's own words in messages: quoted, and with a hint if they look misspelt.

/// No known word is near this long, and it is enough to recognise any other by.
const LONGEST_WORD: usize = 64;

/// In quotes, escaped, and cut short if it is long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(LONGEST_WORD) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// `; did you mean "WORD"?` for the nearest of `known`, or nothing if none is near.
pub fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, known).map_or_else(String::new, |other| format!("; did you mean {other:?}?"))
}

/// The one of `known` that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > LONGEST_WORD {
        return None;
    }
    let word = word.to_ascii_lowercase();
    let distance = |other: &str| strsim::osa_distance(&word, &other.to_ascii_lowercase());
    let comparable = known.into_iter().filter(|other| other.len() <= LONGEST_WORD);
    let nearest = comparable.min_by_key(|other| distance(other));
    nearest.filter(|other| distance(other) <= other.len().div_ceil(3))
}
