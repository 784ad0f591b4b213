//! Floats as Go's `strconv` writes them. No precision means the fewest digits that tell it apart.

fn special(number: f64) -> Option<String> {
    let infinity = if number > 0.0 { "+Inf" } else { "-Inf" };
    (!number.is_finite()).then(|| if number.is_nan() { "NaN" } else { infinity }.to_owned())
}

/// Its mantissa and its exponent of ten.
fn scientific(number: f64, precision: Option<usize>) -> (String, i32) {
    let text = precision.map_or_else(|| format!("{number:e}"), |it| format!("{number:.it$e}"));
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.to_owned(), exponent.parse().unwrap_or(0))
}

/// `%f`
pub fn fixed(number: f64, precision: usize) -> String {
    special(number).unwrap_or_else(|| format!("{number:.precision$}"))
}

/// `%e`
pub fn exponential(number: f64, precision: usize) -> String {
    let (mantissa, exponent) = scientific(number, Some(precision));
    special(number).unwrap_or_else(|| format!("{mantissa}e{exponent:+03}"))
}

/// `%g`, which is also `%v`.
pub fn general(number: f64, precision: Option<usize>) -> String {
    let precision = precision.map(|digits| digits.max(1));
    let (mantissa, exponent) = scientific(number, precision.map(|digits| digits - 1));
    let digits = precision.map_or(6, |digits| digits as i32);
    special(number).unwrap_or_else(|| match precision {
        _ if exponent < -4 || exponent >= digits => format!("{}e{exponent:+03}", trim(&mantissa)),
        None => number.to_string(),
        Some(_) => trim(&fixed(number, (digits - 1 - exponent) as usize)).to_owned(),
    })
}

fn trim(decimal: &str) -> &str {
    if decimal.contains('.') {
        decimal.trim_end_matches('0').trim_end_matches('.')
    } else {
        decimal
    }
}

/// As Go's JSON has it.
pub fn json(number: f64) -> String {
    if number == 0.0 || (1e-6..1e21).contains(&number.abs()) {
        return number.to_string();
    }
    let (mantissa, exponent) = scientific(number, None);
    format!("{mantissa}e{exponent:+}")
}
