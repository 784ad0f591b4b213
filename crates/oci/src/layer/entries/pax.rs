//! PAX extended headers: records of the form `LENGTH KEY=VALUE\n`, where a value is any bytes.

use std::collections::BTreeMap;
use std::io;

use rustix::fs::Timespec;

use super::corrupt;

/// In their order, since a sparse file's map can repeat keys.
#[derive(Default)]
pub struct Records(Vec<(Vec<u8>, Vec<u8>)>);

impl Records {
    pub fn parse(mut body: &[u8]) -> io::Result<Self> {
        let mut records = Vec::new();
        while !body.is_empty() {
            let (key, value) =
                take_record(&mut body).ok_or_else(|| corrupt("a PAX header is malformed"))?;
            records.push((key.to_vec(), value.to_vec()));
        }
        Ok(Self(records))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> {
        self.0.iter().map(|(key, value)| (&key[..], &value[..]))
    }

    /// The last record counts, and an empty value is none.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        let (_, value) = self.iter().rfind(|(name, _)| *name == key.as_bytes())?;
        Some(value).filter(|value| !value.is_empty())
    }

    pub fn number(&self, key: &str) -> io::Result<Option<u64>> {
        self.decoded(key, decimal)
    }

    pub fn time(&self, key: &str) -> io::Result<Option<Timespec>> {
        self.decoded(key, time)
    }

    pub fn extended_attributes(&self) -> BTreeMap<Vec<u8>, Vec<u8>> {
        let attribute = |(key, value): (&[u8], &[u8])| {
            Some((key.strip_prefix(b"SCHILY.xattr.")?.to_vec(), value.to_vec()))
        };
        self.iter().filter_map(attribute).collect()
    }

    fn decoded<T>(&self, key: &str, decode: fn(&[u8]) -> Option<T>) -> io::Result<Option<T>> {
        let malformed = || corrupt(format!("the PAX record {key} is not a number"));
        self.get(key).map(|value| decode(value).ok_or_else(malformed)).transpose()
    }
}

fn take_record<'a>(body: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let (digits, _) = split_once(body, b' ')?;
    let (record, rest) = body.split_at_checked(usize::try_from(decimal(digits)?).ok()?)?;
    *body = rest;
    split_once(record.get(digits.len() + 1..)?.strip_suffix(b"\n")?, b'=')
}

fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = bytes.iter().position(|byte| *byte == separator)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}

pub fn decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// Seconds, perhaps negative, perhaps with a fraction.
fn time(text: &[u8]) -> Option<Timespec> {
    let (whole, fraction) = split_once(text, b'.').unwrap_or((text, b""));
    let seconds: i64 = str::from_utf8(whole).ok()?.parse().ok()?;
    let digits: Vec<u8> = fraction.iter().chain(&[b'0'; 9]).take(9).copied().collect();
    let nanoseconds = decimal(&digits)?.try_into().ok()?;
    Some(if whole.starts_with(b"-") && nanoseconds > 0 {
        Timespec { tv_sec: seconds.checked_sub(1)?, tv_nsec: 1_000_000_000 - nanoseconds }
    } else {
        Timespec { tv_sec: seconds, tv_nsec: nanoseconds }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_as_long_as_it_says() {
        let records = Records::parse(b"11 a=x\ny=z\n7 b=12\n5 b=\n").unwrap();
        assert_eq!(records.get("a"), Some(&b"x\ny=z"[..]));
        assert_eq!(records.get("b"), None);
        for malformed in ["0 a=b\n", "1 a=b\n", "7 a=b\n", "6 a=bc", "6 abc\n", "-6 a=b\n", "a"] {
            assert!(Records::parse(malformed.as_bytes()).is_err(), "{malformed:?}");
        }
    }

    #[test]
    fn a_time_keeps_its_fraction_and_its_sign() {
        let parts = |text: &str| time(text.as_bytes()).map(|time| (time.tv_sec, time.tv_nsec));
        assert_eq!(parts("12"), Some((12, 0)));
        assert_eq!(parts("12.0000000019"), Some((12, 1)));
        assert_eq!(parts("-0.25"), Some((-1, 750_000_000)));
        assert_eq!(parts("1.x"), None);
    }
}
