//! Tables, times and sizes, laid out as Nomad's users and their scripts expect.

use std::fmt::Display;

use jiff::Timestamp;
use jiff::tz::TimeZone;
pub use model::counted;

use super::output::harmless;

/// An ID's first group of digits is enough to tell it from the others.
const SHORT_ID_LENGTH: usize = 8;

/// Makes a row of cells out of values of any types.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;

/// Columns under a header. In a list of columns' names, `|` separates them.
pub struct Table(Vec<Vec<String>>);

impl Table {
    pub fn new(header: &str, rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let header = header.split('|').map(str::to_owned).collect();
        Self(std::iter::once(header).chain(rows).collect())
    }

    /// Drops some columns unless they are wanted.
    pub fn show_if(mut self, wanted: bool, columns: &str) -> Self {
        for name in columns.split('|').filter(|_| !wanted) {
            if let Some(column) = self.0[0].iter().position(|header| header == name) {
                self.0.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        self
    }

    pub fn render(self) -> String {
        align(self.0, "  ")
    }
}

/// A table with all of its columns.
pub fn table(header: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    Table::new(header, rows).render()
}

/// A table, or nothing if it has no rows, so that a [`Page`] leaves its section out.
pub fn table_if_any(header: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_some() { table(header, rows) } else { String::new() }
}

/// Lines of `name = value`.
#[derive(Default)]
pub struct Fields(Vec<Vec<String>>);

impl Fields {
    pub fn and(mut self, name: &str, value: impl Display) -> Self {
        self.0.push(row![name, value]);
        self
    }

    pub fn and_some(self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |fields, value| fields.and(name, value))
    }

    pub fn and_if_any(self, name: &str, value: &str) -> Self {
        self.and_some(name, Some(value).filter(|value| !value.is_empty()))
    }

    pub fn of<'a>(map: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        map.into_iter().fold(Self::default(), |fields, (name, value)| fields.and(name, value))
    }

    pub fn render(self) -> String {
        align(self.0, " = ")
    }
}

/// An empty cell shows as `<none>`, so that `awk` counts the same columns in every row.
fn align(rows: impl IntoIterator<Item = Vec<String>>, separator: &str) -> String {
    let shown = |cell: String| if cell.is_empty() { "<none>".to_owned() } else { harmless(&cell) };
    let rows: Vec<Vec<String>> =
        rows.into_iter().map(|row| row.into_iter().map(shown).collect()).collect();
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let pad =
        |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width - cell.chars().count());
    let line = |row: &Vec<String>| {
        row.iter().zip(&widths).map(pad).collect::<Vec<_>>().join(separator).trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Sections of output, with a blank line between each two.
pub struct Page(String);

impl Page {
    pub fn new(head: String) -> Self {
        Self(head)
    }

    /// Adds a section, unless it is empty.
    pub fn section(&mut self, title: &str, body: impl AsRef<str>) {
        if !body.as_ref().is_empty() {
            self.0 += &format!("\n\n{}\n{}", harmless(title), body.as_ref());
        }
    }
}

impl AsRef<str> for Page {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

/// How much of IDs and times to show.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct Detail {
    /// Show whole IDs, exact times and more fields
    #[arg(long)]
    pub verbose: bool,
}

impl Detail {
    pub const FULL: Self = Self { verbose: true };

    pub fn id(self, id: &str) -> &str {
        if self.verbose { id } else { short_id(id) }
    }

    /// When something happened, from Unix nanoseconds.
    pub fn when(self, nanoseconds: i64) -> String {
        if self.verbose { unix_time(nanoseconds) } else { relative(nanoseconds, Timestamp::now()) }
    }
}

pub fn short_id(id: &str) -> &str {
    &id[..id.floor_char_boundary(SHORT_ID_LENGTH)]
}

/// RFC 3339 in the local zone, to the second. The epoch and all before it stand for "never".
pub fn time(at: impl Into<Option<Timestamp>>) -> String {
    match at.into().filter(|at| at.as_second() > 0) {
        Some(at) => time_in(at, TimeZone::system()),
        None => "N/A".to_owned(),
    }
}

fn time_in(at: Timestamp, zone: TimeZone) -> String {
    at.to_zoned_datetime(zone).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string().replace("+00:00", "Z")
}

pub fn unix_time(nanoseconds: i64) -> String {
    time(Timestamp::from_nanosecond(nanoseconds.into()).ok())
}

pub fn relative(nanoseconds: i64, now: Timestamp) -> String {
    let age = now.as_second() - nanoseconds / 1_000_000_000;
    format!("{} {}", span(age.unsigned_abs()), if age < 0 { "from now" } else { "ago" })
}

/// A length of time in its two largest units, such as `3h12m`.
pub fn span(seconds: u64) -> String {
    let units = [
        (seconds / 86_400, 'd'),
        (seconds / 3600 % 24, 'h'),
        (seconds / 60 % 60, 'm'),
        (seconds % 60, 's'),
    ];
    let largest = units.iter().skip_while(|(count, _)| *count == 0).take(2);
    let text: String = largest
        .filter(|(count, _)| *count > 0)
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect();
    if text.is_empty() { "0s".to_owned() } else { text }
}

/// A size in binary units, with a decimal only below ten.
pub fn bytes(count: u64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = count.checked_ilog(1024).unwrap_or(0);
    let value = count as f64 / 1024_f64.powf(power.into());
    let decimals = usize::from(power > 0 && value < 9.95);
    format!("{value:.decimals$} {}", UNITS[power as usize])
}

pub fn mebibytes(count: impl TryInto<u64>) -> String {
    bytes(count.try_into().unwrap_or(0).saturating_mul(1 << 20))
}

pub fn percent(value: f64) -> String {
    format!("{value:.2}%")
}

pub fn indent(spaces: usize, text: &str) -> String {
    text.lines().map(|line| format!("{:spaces$}{line}", "")).collect::<Vec<_>>().join("\n")
}

/// Quoted if a shell would not read it as one plain word.
pub fn shell_word(word: impl AsRef<str>) -> String {
    let word = word.as_ref();
    let is_plain = |character: char| character.is_alphanumeric() || "-_=./:,+@".contains(character);
    if word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_a_cell_cannot_forge_a_row() {
        let rows = [row!["é", "", 1], row!["a\nb", "x", 22]];
        assert_eq!(
            table("ID|Class|N", rows),
            "ID    Class   N\né     <none>  1\na\\nb  x       22"
        );
    }

    #[test]
    fn unwanted_columns_are_dropped() {
        let table =
            Table::new("A|B|C|D", [row![1, 2, 3, 4]]).show_if(false, "A|C").show_if(true, "B");
        assert_eq!(table.render(), "B  D\n2  4");
    }

    #[test]
    fn fields_line_up() {
        let fields = Fields::default().and("ID", 7).and_some("Gone", None::<u8>).and("Name", "web");
        assert_eq!(fields.render(), "ID   = 7\nName = web");
    }

    #[test]
    fn a_suggested_command_is_safe_to_paste() {
        assert_eq!(shell_word("-var=a=1"), "-var=a=1");
        assert_eq!(shell_word("it's $(date)"), r"'it'\''s $(date)'");
    }

    #[test]
    fn sizes_are_in_binary_units() {
        let shown = [0, 4, 4096, 10_235, 300 << 20, 104_857_600_000, u64::MAX].map(bytes);
        assert_eq!(shown, ["0 B", "4 B", "4.0 KiB", "10 KiB", "300 MiB", "98 GiB", "16 EiB"]);
    }

    #[test]
    fn ages_show_their_two_largest_units() {
        assert_eq!([0, 59, 60, 3725, 90_061].map(span), ["0s", "59s", "1m", "1h2m", "1d1h"]);
        let now = Timestamp::from_second(100).unwrap();
        assert_eq!(relative(96_000_000_000, now), "4s ago");
        assert_eq!(relative(130_000_000_000, now), "30s from now");
    }

    #[test]
    fn times_are_rfc_3339_and_zero_is_never() {
        let at = Timestamp::from_second(86_400).unwrap();
        assert_eq!(time_in(at, TimeZone::UTC), "1970-01-02T00:00:00Z");
        assert_eq!(time_in(at, TimeZone::fixed(jiff::tz::offset(-5))), "1970-01-01T19:00:00-05:00");
        assert_eq!(unix_time(0), "N/A");
    }
}
