//! The task's environment and files, and the host's clock and addresses.

use std::io::ErrorKind;

use model::Timestamp;

use super::sockaddr;
use crate::call::{Call, Function, Kind, function};
use crate::error::Fallible;
use crate::format::time;
use crate::value::Value;

const NANOSECONDS: i64 = 1_000_000_000;

pub const FUNCTIONS: &[Function] = &[
    function("env", 1..=1, |call| Ok(env(call)?.unwrap_or_default().into())),
    function("envOrDefault", 2..=2, |call| {
        Ok(env(call)?.map_or_else(|| call.arguments[1].clone(), Value::from))
    }),
    function("mustEnv", 1..=1, must_env),
    function("file", 1..=1, file),
    function("timestamp", 0..=1, timestamp),
    function("sockaddr", 1..=1, sockaddr::run),
];

pub const TIME_METHODS: &[Function] = &[
    function("Time", 0..=0, |call| Ok(Value::Time(own(call)))).of_kind(Kind::Method),
    function("UTC", 0..=0, |call| Ok(Value::Time(own(call)))).of_kind(Kind::Method),
    function("Unix", 0..=0, |call| Ok((own(call).0 / NANOSECONDS).into())).of_kind(Kind::Method),
    function("UnixNano", 0..=0, |call| Ok(own(call).0.into())).of_kind(Kind::Method),
    function("Format", 1..=1, |call| formatted(call, own(call), &call.text(1)?))
        .of_kind(Kind::Method),
];

fn own(call: &Call) -> Timestamp {
    if let Value::Time(time) = call.arguments[0] { time } else { Timestamp::default() }
}

fn formatted(call: &mut Call, time: Timestamp, layout: &str) -> Fallible<Value> {
    call.renderer.budget.step(layout.len())?;
    call.write(|sink| time::write(sink, time, layout))
}

fn timestamp(call: &mut Call) -> Fallible<Value> {
    let now = call.renderer.reads.world()?.now();
    match &*call.optional_text(0)? {
        "" => formatted(call, now, time::RFC_3339),
        "unix" => Ok((now.0 / NANOSECONDS).to_string().into()),
        layout => formatted(call, now, layout),
    }
}

fn env(call: &mut Call) -> Fallible<Option<String>> {
    let name = call.text(0)?;
    let value = call.renderer.reads.world()?.env(&name);
    let describes_task =
        ["NOMAD_", "node.", "attr.", "meta."].iter().any(|it| name.starts_with(it));
    let is_public = describes_task && !name.starts_with("NOMAD_TOKEN");
    call.renderer.reads.has_seen_secrets |= value.is_some() && !is_public;
    Ok(value)
}

fn must_env(call: &mut Call) -> Fallible<Value> {
    let value = env(call)?.filter(|value| !value.is_empty());
    Ok(value.ok_or_else(|| format!("{} is not set, or is empty", call.quoted_or("it")))?.into())
}

fn file(call: &mut Call) -> Fallible<Value> {
    /// A read takes about as long as this many steps.
    const STEPS: usize = 1000;
    call.renderer.budget.step(STEPS)?;
    let (path, max_bytes) = (call.text(0)?, call.renderer.budget.largest_value());
    if path.is_empty() {
        return Ok("".into());
    }
    let read = call.renderer.reads.world()?.file(&path, max_bytes);
    let bytes = read.map_err(|error| {
        let why = match error.kind() {
            ErrorKind::Other => "it is not a file in the task's directory".to_owned(),
            kind => kind.to_string(),
        };
        format!("cannot read {}: {why}", call.quoted_or("it"))
    })?;
    call.renderer.reads.has_seen_secrets = true;
    Ok(bytes.into())
}
