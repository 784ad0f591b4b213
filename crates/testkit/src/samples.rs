//! What earlier releases wrote, from the repository's `formats/`.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

#[track_caller]
pub fn sample(name: &str) -> Vec<u8> {
    let read = std::fs::read(repository().join("formats").join(name));
    read.unwrap_or_else(|error| panic!("cannot read the sample {name}: {error}"))
}

/// Holds a message to both directions: it is read, and what is written in its place has all that
/// its first reader looks for. A field that was renamed and given a default fails only the second.
#[track_caller]
pub fn assert_understood<T: Serialize + DeserializeOwned>(message: &str) {
    let read: T =
        serde_json::from_str(message).unwrap_or_else(|error| panic!("{error} in {message}"));
    let written = serde_json::to_string(&read).expect("a message is JSON");
    let [old, new] = [message, &written].map(|it| serde_json::from_str(it).expect("it is JSON"));
    assert!(holds(&new, &old), "this release loses a part of\n{message}\nand writes\n{written}");
}

fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| holds(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        _ => new == old,
    }
}
