//! Reads request bodies as leniently as Nomad does, and says where a bad one is wrong.
//!
//! A struct's keys match in any case, while a map's are data and stay as they are. Null is the same
//! as absence. An unknown key is ignored, except inside a job or a volume: there it is an error
//! unless its value is empty, since none of their fields is ever silently dropped.

use std::fmt::Display;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor};
use serde_json::{Map, Value};

use crate::suggest::did_you_mean;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{path}{}{message}", if path.is_empty() { "" } else { ": " })]
pub struct Error {
    /// As in `Job.TaskGroups[0].Count`. Empty for the body as a whole.
    pub path: String,
    pub message: String,
}

/// The objects, lists and items of lists in one body. Three bytes of JSON can stand for a task of
/// over a kilobyte, so a limit on bytes alone does not bound memory. The largest job that can be
/// stored has fewer.
const MAX_PARTS: usize = 100_000;

/// Fields whose values no error may show.
const CONFIDENTIAL: [&str; 2] = ["Secrets", "MountFlags"];

/// A body with nothing in it reads as null. JSON nested over 128 deep is refused.
pub fn from_slice<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if has_too_many_parts(body) {
        return Err(de::Error::custom(format_args!(
            "the JSON is over the limit of {MAX_PARTS} objects, lists and items of lists"
        )));
    }
    let value = match body.trim_ascii() {
        [] => Value::Null,
        _ => serde_json::from_slice(body)
            .map_err(|error| de::Error::custom(format_args!("invalid JSON: {error}")))?,
    };
    from_value(&value)
}

/// Counts without building anything. What is not JSON is left to the parser.
fn has_too_many_parts(json: &[u8]) -> bool {
    let (mut bytes, mut open, mut parts) = (json.iter(), Vec::new(), 0);
    while parts <= MAX_PARTS
        && let Some(&byte) = bytes.next()
    {
        match byte {
            b'"' => {
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
                    bytes.next();
                }
            }
            b'[' | b'{' => {
                // An object in a list has been counted as its item.
                parts += usize::from(byte == b'[' || open.last() != Some(&b'['));
                open.push(byte);
            }
            b']' | b'}' => drop(open.pop()),
            b',' => parts += usize::from(open.last() == Some(&b'[')),
            _ => {}
        }
    }
    parts > MAX_PARTS
}

pub fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T, Error> {
    T::deserialize(Lenient { value, strict: false })
}

/// Whether a value says nothing: null, false, 0, "", `[]`, or an object with only such values.
pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.values().all(is_empty),
    }
}

impl Error {
    fn under(mut self, step: impl Display) -> Self {
        let dot = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        let step = step.to_string();
        if CONFIDENTIAL.contains(&step.as_str())
            && let Some(end) = self.message.find(", found ")
        {
            self.message.truncate(end);
        }
        self.path = format!("{step}{dot}{}", self.path);
        self
    }
}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self { path: String::new(), message: message.to_string() }
    }

    fn invalid_type(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        let expected = expected.to_string();
        let expected = match expected.as_str() {
            "i32" | "i64" => "a whole number",
            "u16" | "u32" | "u64" => "a whole number that is not negative",
            "a sequence" => "a list",
            "a map" => "an object",
            other => other,
        };
        Self::custom(match found {
            de::Unexpected::Unit => format!("expected {expected}, found null"),
            de::Unexpected::Seq => format!("expected {expected}, found a list"),
            de::Unexpected::Map => format!("expected {expected}, found an object"),
            _ => format!("expected {expected}, found {found}"),
        })
    }

    fn invalid_value(found: de::Unexpected<'_>, _: &dyn de::Expected) -> Self {
        Self::custom(format_args!("{found} is out of range"))
    }
}

#[derive(Clone, Copy)]
struct Lenient<'de> {
    value: &'de Value,
    strict: bool,
}

impl<'de> de::Deserializer<'de> for Lenient<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Self { value, strict } = self;
        match value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(set) => visitor.visit_bool(*set),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(negative)) => visitor.visit_i64(negative),
                _ => visitor.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::Array(items) => visitor.visit_seq(Items { items, next: 0, strict }),
            Value::Object(map) => visitor.visit_map(Entries::new(present(map).collect(), strict)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let strict = self.strict || matches!(name, "Job" | "CsiVolume" | "HostVolume");
        let entries = match self.value {
            Value::Object(map) => match_fields(map, fields, strict)?,
            Value::Null => Vec::new(),
            _ => return self.deserialize_any(visitor),
        };
        visitor.visit_map(Entries::new(entries, strict))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.value {
            Value::String(variant) => visitor.visit_enum(StrDeserializer::new(variant)),
            _ => self.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map identifier ignored_any
    }
}

type Entry<'de> = (&'de str, &'de Value);

fn present(map: &Map<String, Value>) -> impl Iterator<Item = Entry<'_>> {
    map.iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.as_str(), value))
}

/// The entries that are fields, under the fields' own spelling.
fn match_fields<'de>(
    map: &'de Map<String, Value>,
    fields: &'static [&'static str],
    strict: bool,
) -> Result<Vec<Entry<'de>>, Error> {
    let mut entries: Vec<Entry<'de>> = Vec::new();
    for (key, value) in present(map) {
        let problem = match fields.iter().find(|field| field.eq_ignore_ascii_case(key)) {
            Some(field) if entries.iter().any(|(seen, _)| seen == field) => {
                "is given twice, in different cases".to_owned()
            }
            Some(field) => {
                entries.push((field, value));
                continue;
            }
            None if strict && !is_empty(value) => {
                format!("unknown field{}", did_you_mean(key, fields.iter().copied()))
            }
            None => continue,
        };
        return Err(Error { path: key.to_owned(), message: problem });
    }
    Ok(entries)
}

struct Items<'de> {
    items: &'de [Value],
    next: usize,
    strict: bool,
}

impl<'de> de::SeqAccess<'de> for Items<'de> {
    type Error = Error;

    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Error>
    where
        S: DeserializeSeed<'de>,
    {
        let index = self.next;
        let Some(value) = self.items.get(index) else { return Ok(None) };
        self.next += 1;
        let item = seed.deserialize(Lenient { value, strict: self.strict });
        item.map(Some).map_err(|error| error.under(format_args!("[{index}]")))
    }
}

struct Entries<'de> {
    rest: std::vec::IntoIter<Entry<'de>>,
    current: Entry<'de>,
    strict: bool,
}

impl<'de> Entries<'de> {
    fn new(entries: Vec<Entry<'de>>, strict: bool) -> Self {
        Self { rest: entries.into_iter(), current: ("", &Value::Null), strict }
    }
}

impl<'de> de::MapAccess<'de> for Entries<'de> {
    type Error = Error;

    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Error>
    where
        S: DeserializeSeed<'de>,
    {
        let Some(entry) = self.rest.next() else { return Ok(None) };
        self.current = entry;
        seed.deserialize(StrDeserializer::new(entry.0)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let (key, value) = self.current;
        seed.deserialize(Lenient { value, strict: self.strict }).map_err(|error| error.under(key))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::samples::{DEFAULTS, any_json};
    use crate::{AllocRestartRequest, JobRegisterRequest};

    fn register(body: Value) -> Result<JobRegisterRequest, String> {
        from_slice(body.to_string().as_bytes()).map_err(|error| error.to_string())
    }

    #[test]
    fn fields_match_in_any_case_and_map_keys_keep_theirs() {
        let group =
            json!({"COUNT": 2, "meta": {"name": "a", "Name": "b", "gone": null}, "tasks": null});
        let job = register(json!({"job": {"taskgroups": [group]}})).unwrap().job.unwrap();
        assert_eq!(job.task_groups[0].count, Some(2));
        assert_eq!(json!(job.task_groups[0].meta), json!({"name": "a", "Name": "b"}));
    }

    #[test]
    fn an_unknown_key_matters_only_in_a_job_and_with_a_value() {
        assert!(register(json!({"Extra": 1, "Job": {"VaultToken": "", "Old": {"A": 0}}})).is_ok());
        assert_eq!(
            register(json!({"Job": {"TaskGroups": [{}, {"Cuont": 2}]}})).unwrap_err(),
            r#"Job.TaskGroups[1].Cuont: unknown field; did you mean "Count"?"#
        );
    }

    #[test]
    fn an_error_names_its_path() {
        for (job, message) in [
            (
                json!({"Priority": "5"}),
                r#"Job.Priority: expected a whole number, found string "5""#,
            ),
            (json!({"Meta": {"a": []}}), "Job.Meta.a: expected a string, found a list"),
            (json!({"Datacenters": [null]}), "Job.Datacenters[0]: expected a string, found null"),
            (json!({"Version": -1}), "Job.Version: integer `-1` is out of range"),
            (json!({"ID": "a", "id": "b"}), "Job.id: is given twice, in different cases"),
            (json!([]), "Job: expected an object, found a list"),
        ] {
            assert_eq!(register(json!({"Job": job})).unwrap_err(), message);
        }
    }

    #[test]
    fn a_body_may_be_empty_or_start_with_a_bom_but_not_nest_without_end() {
        for body in ["", " \n", "null", "\u{feff}{}"] {
            assert_eq!(from_slice(body.as_bytes()), Ok(AllocRestartRequest::default()), "{body:?}");
        }
        let error = from_slice::<Value>("[".repeat(100_000).as_bytes()).unwrap_err();
        assert!(error.message.contains("recursion limit"), "{error}");
    }

    #[test]
    fn a_body_of_countless_small_parts_is_refused_unread() {
        let read = |text: String| from_slice::<Value>(text.as_bytes()).map(drop);
        let list = |item: &str, count| format!("[{}]", vec![item; count].join(","));
        for item in ["{}", "null", r#"{"a": 1, "b": "\\"}"#] {
            assert_eq!(read(list(item, MAX_PARTS)), Ok(()));
            let error = read(list(item, MAX_PARTS + 1)).unwrap_err();
            assert!(error.message.contains("over the limit of 100000"), "{error}");
        }
        assert_eq!(read(json!([list("\"[{", 2 * MAX_PARTS)]).to_string()), Ok(()));
    }

    proptest! {
        #[test]
        fn any_json_is_refused_with_a_path_or_reads_back_the_same(job in any_json()) {
            match from_value::<JobRegisterRequest>(&json!({"Job": job})) {
                Err(error) => prop_assert!(error.path.starts_with("Job")),
                Ok(request) => {
                    prop_assert!(crate::admit(&request.job.clone().unwrap_or_default(), DEFAULTS).is_err());
                    prop_assert_eq!(register(json!(request)), Ok(request));
                }
            }
        }
    }
}
