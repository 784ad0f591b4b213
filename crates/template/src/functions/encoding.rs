//! Parsing, serialising, base64 and hashes.

use std::str::FromStr;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
use md5::{Digest, Md5};
use ring::{digest, hmac};

use crate::call::{Call, Function, function};
use crate::error::Fallible;
use crate::format::json::{self, Numbers};
use crate::format::{hex, toml, yaml};
use crate::value::{Entries, MAP_BYTES, Value};

/// Dense text takes about this many times its size once it is parsed.
const PARSED_GROWTH: usize = 16;

pub const FUNCTIONS: &[Function] = &[
    function("parseBool", 1..=1, parse_bool),
    function("parseInt", 1..=1, |call| parse::<i64>(call, "an integer")),
    function("parseUint", 1..=1, |call| parse::<u64>(call, "an unsigned integer")),
    function("parseFloat", 1..=1, |call| parse::<f64>(call, "a number")),
    function("parseJSON", 1..=1, |call| document(call, parse_json)),
    function("parseYAML", 1..=1, |call| document(call, parse_yaml)),
    function("toJSON", 1..=1, |call| to_json(call, false, true)),
    function("toJSONPretty", 1..=1, |call| to_json(call, true, true)),
    function("toUnescapedJSON", 1..=1, |call| to_json(call, false, false)),
    function("toUnescapedJSONPretty", 1..=1, |call| to_json(call, true, false)),
    function("toYAML", 1..=1, |call| call.write(|sink| yaml::write(sink, &call.arguments[0], 0))),
    function("toTOML", 1..=1, to_toml),
    function("base64Encode", 1..=1, |call| encode(call, &BASE64_STANDARD)),
    function("base64Decode", 1..=1, |call| decode(call, &BASE64_STANDARD)),
    function("base64URLEncode", 1..=1, |call| encode(call, &BASE64_URL_SAFE)),
    function("base64URLDecode", 1..=1, |call| decode(call, &BASE64_URL_SAFE)),
    function("md5sum", 1..=1, |call| Ok(hex(&Md5::digest(call.bytes(0)?)).into())),
    function("sha256Hex", 1..=1, |call| hash(call, &digest::SHA256)),
    function("hmacSHA256Hex", 2..=2, |call| {
        let key = hmac::Key::new(hmac::HMAC_SHA256, call.bytes(1)?);
        Ok(hex(hmac::sign(&key, call.bytes(0)?).as_ref()).into())
    }),
    function("sprig_b64enc", 1..=1, |call| encode(call, &BASE64_STANDARD)),
    function("sprig_b64dec", 1..=1, |call| decode(call, &BASE64_STANDARD)),
    function("sprig_sha1sum", 1..=1, |call| hash(call, &digest::SHA1_FOR_LEGACY_USE_ONLY)),
    function("sprig_sha256sum", 1..=1, |call| hash(call, &digest::SHA256)),
    function("sprig_sha512sum", 1..=1, |call| hash(call, &digest::SHA512)),
    function("sprig_toJson", 1..=1, |call| to_json(call, false, true)),
    function("sprig_toPrettyJson", 1..=1, |call| to_json(call, true, true)),
    function("sprig_toRawJson", 1..=1, |call| to_json(call, false, false)),
    function("sprig_fromJson", 1..=1, |call| {
        document(call, |call| foresee_maps(call).map(|()| parse_json(call).unwrap_or_default()))
    }),
];

fn parse_bool(call: &mut Call) -> Fallible<Value> {
    match &*call.text(0)? {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true.into()),
        "" | "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false.into()),
        _ => Err("the string is not a boolean".into()),
    }
}

/// An empty string is zero.
fn parse<T: FromStr + Default + Into<Value>>(call: &Call, wanted: &str) -> Fallible<Value> {
    let text = call.text(0)?;
    let number = if text.is_empty() { Ok(T::default()) } else { text.parse() };
    number.map(Into::into).map_err(|_| format!("the string is not {wanted}").into())
}

/// An empty string is an empty map.
fn document(call: &mut Call, parse: fn(&mut Call) -> Fallible<Value>) -> Fallible<Value> {
    let (length, limit) =
        (call.bytes(0)?.len(), call.renderer.budget.largest_value() / PARSED_GROWTH);
    if length > limit {
        return Err(format!("the text is over {limit} bytes").into());
    }
    call.renderer.budget.read(length * PARSED_GROWTH)?;
    if length == 0 { Ok(Entries::new().into()) } else { parse(call) }
}

/// Seven bytes of JSON make a map, which takes a hundred times as much.
fn foresee_maps(call: &Call) -> Fallible<()> {
    let maps = call.bytes(0)?.iter().filter(|byte| **byte == b'{').count();
    call.renderer.budget.foresee(maps * MAP_BYTES)
}

fn parse_json(call: &mut Call) -> Fallible<Value> {
    foresee_maps(call)?;
    let parsed = serde_json::from_slice(call.bytes(0)?).map_err(|error| {
        format!("the text is not JSON, at its line {}, column {}", error.line(), error.column())
    })?;
    Ok(json::to_value(&parsed, Numbers::Floats))
}

fn parse_yaml(call: &mut Call) -> Fallible<Value> {
    yaml::read(&call.text(0)?, &mut call.renderer.budget)
}

fn to_json(call: &Call, is_pretty: bool, escapes_html: bool) -> Fallible<Value> {
    call.write(|sink| json::Style { is_pretty, escapes_html }.write(sink, &call.arguments[0], 0))
}

fn to_toml(call: &mut Call) -> Fallible<Value> {
    call.entries(0)?;
    call.write(|sink| toml::write(sink, &call.arguments[0]))
}

fn encode(call: &Call, alphabet: &impl Engine) -> Fallible<Value> {
    Ok(alphabet.encode(call.bytes(0)?).into())
}

/// Line breaks are skipped, as in Go.
fn decode(call: &Call, alphabet: &impl Engine) -> Fallible<Value> {
    let text = call.text(0)?.replace(['\r', '\n'], "");
    Ok(alphabet.decode(text).map_err(|_| "the string is not base64")?.into())
}

fn hash(call: &Call, algorithm: &'static digest::Algorithm) -> Fallible<Value> {
    Ok(hex(digest::digest(algorithm, call.bytes(0)?).as_ref()).into())
}
