//! Bounds on a plugin's answers, which the server goes on to store.
//!
//! CSI allows 128 bytes for a string and 4 KiB for a map. Plugins in wide use exceed that, so these
//! are more generous.

use model::Properties;
use model::controller::{Code, Fault};

pub(crate) const MAX_ANSWER_BYTES: usize = 4 << 20;
const MAX_TEXT_BYTES: usize = 1 << 10;
const MAX_MAP_BYTES: usize = 16 << 10;

/// The call may well have had its effect, so the code is one that leaves doubt.
pub(crate) fn bad_answer(reason: impl AsRef<str>) -> Fault {
    Fault::new(Code::Internal, format!("the plugin's answer {}", reason.as_ref()))
}

pub(crate) fn present<T>(field: &str, value: Option<T>) -> Result<T, Fault> {
    value.ok_or_else(|| bad_answer(format!("has no {field}")))
}

pub(crate) fn id(field: &str, value: String) -> Result<String, Fault> {
    text(field, present(field, Some(value).filter(|value| !value.is_empty()))?)
}

pub(crate) fn text(field: &str, value: String) -> Result<String, Fault> {
    within(field, value.len(), MAX_TEXT_BYTES).map(|()| value)
}

pub(crate) fn map(field: &str, value: Properties) -> Result<Properties, Fault> {
    maps(field, [&value]).map(|()| value)
}

/// Together, they may be as large as one.
pub(crate) fn maps<'a>(
    field: &str,
    maps: impl IntoIterator<Item = &'a Properties>,
) -> Result<(), Fault> {
    let bytes = |map: &Properties| map.iter().map(|(k, v)| k.len() + v.len()).sum::<usize>();
    within(field, maps.into_iter().map(|map| bytes(map).max(1)).sum(), MAX_MAP_BYTES)
}

pub(crate) fn count(field: &str, value: i64) -> Result<u64, Fault> {
    value.try_into().map_err(|_| bad_answer(format!("has a negative {field}, {value}")))
}

fn within(field: &str, bytes: usize, limit: usize) -> Result<(), Fault> {
    if bytes > limit {
        return Err(bad_answer(format!("has {bytes} bytes of {field}, and the limit is {limit}")));
    }
    Ok(())
}
