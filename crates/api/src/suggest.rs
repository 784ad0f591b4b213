//! Hints for misspelt words.

/// No known word is near this long, and comparing costs the product of the two lengths.
const LONGEST_WORD: usize = 64;

/// `; did you mean "WORD"?` for the nearest of `known`, or nothing if none is near.
pub(crate) fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    if word.len() > LONGEST_WORD {
        return String::new();
    }
    let word = word.to_ascii_lowercase();
    let distance = |other: &str| strsim::osa_distance(&word, &other.to_ascii_lowercase());
    let nearest = known.into_iter().min_by_key(|other| distance(other));
    nearest
        .filter(|other| distance(other) <= other.len().div_ceil(3))
        .map_or_else(String::new, |other| format!("; did you mean {other:?}?"))
}
