//! What an agent and a keeper send each other, and the keeper's journal.

#![cfg_attr(fuzzing, no_main)]

use fuzz::seeds::{self, Seeds};
use keeper::{Damage, Event, Launch, Record, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;

fuzz::target!(seeds, check);

const JOURNALS: [&str; 2] =
    ["crates/keeper/tests/keeper/record-v1.txt", "crates/keeper/tests/keeper/record-v1-lease.txt"];

fn seeds() -> Seeds {
    let unseal = |path| {
        let lines = seeds::lines(path);
        let values = lines.iter().filter_map(|line| line.splitn(3, |byte| *byte == b' ').nth(2));
        Vec::from_iter(values).join(&b'\n')
    };
    let messages = ["formats/keeper-requests-v1.txt", "formats/keeper-events-v1.txt"];
    [messages.map(seeds::lines).concat(), JOURNALS.map(unseal).into()].concat()
}

/// A message is sent on unchanged. A journal that is cut anywhere still reads, or is said to be cut.
fn check(input: &[u8]) {
    round_trip::<Request>(input);
    round_trip::<Event>(input);
    drop(serde_json::from_slice::<Launch>(input));
    drop(Record::parse(input));
    let journal: Vec<u8> = input.split(|byte| *byte == b'\n').flat_map(seal).collect();
    if Record::parse(&journal).is_ok() {
        let cut = Record::parse(&journal[..crc32fast::hash(input) as usize % journal.len()]);
        assert!(matches!(cut, Ok(_) | Err(Damage::Truncated)), "{cut:?}");
    }
}

fn round_trip<T: Serialize + DeserializeOwned>(packet: &[u8]) {
    let pass_on = |packet: &[u8]| serde_json::to_vec(&serde_json::from_slice::<T>(packet)?);
    if serde_json::from_slice::<T>(packet).is_ok() {
        let sent = pass_on(packet).expect("what was read can be sent");
        assert_eq!(pass_on(&sent).ok(), Some(sent));
    }
}

/// A fuzzer cannot guess a checksum.
fn seal(json: &[u8]) -> Vec<u8> {
    [format!("1 {:08x} ", crc32fast::hash(json)).as_bytes(), json, b"\n"].concat()
}
