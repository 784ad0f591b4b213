//! Docker's `config.json`, and the older `.dockercfg`.

use std::io;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde_json::Value;

use super::{Login, host_of};

const MAX_BYTES: u64 = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) enum Entry {
    Login(Login),
    Helper(String),
}

/// None quotes the file.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a regular file of at most {} MiB", MAX_BYTES >> 20)]
    Unfit,
    #[error("it is not JSON, at line {line} column {column}")]
    Syntax { line: usize, column: usize },
    #[error("the registry's `auth` is not USER:PASSWORD in base64")]
    Auth,
}

pub(super) fn read(path: &Path, registry: &str) -> Result<Option<Entry>, Error> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(Error::Unfit);
    }
    find(&std::fs::read(path)?, registry)
}

fn find(json: &[u8], registry: &str) -> Result<Option<Entry>, Error> {
    let json = json.strip_prefix(BYTE_ORDER_MARK).unwrap_or(json);
    if json.trim_ascii().is_empty() {
        return Ok(None);
    }
    let file: Value = serde_json::from_slice(json)
        .map_err(|error| Error::Syntax { line: error.line(), column: error.column() })?;
    let helper = |name| text(name).map(Entry::Helper);
    if let Some(helper) = entries(&file["credHelpers"], registry).find_map(helper) {
        return Ok(Some(helper));
    }
    for entry in entries(file.get("auths").unwrap_or(&file), registry) {
        if let Some(login) = login(entry)? {
            return Ok(Some(Entry::Login(login)));
        }
    }
    Ok(helper(&file["credsStore"]))
}

/// The values whose keys mean `registry`, with an exact match first.
fn entries<'a>(table: &'a Value, registry: &'a str) -> impl Iterator<Item = &'a Value> {
    let all = table.as_object().into_iter().flatten();
    let spelled_otherwise = all.filter(move |(key, _)| host_of(key).as_deref() == Some(registry));
    table.get(registry).into_iter().chain(spelled_otherwise.map(|(_, value)| value))
}

/// `docker login` leaves an empty entry when a helper has the secret.
fn login(entry: &Value) -> Result<Option<Login>, Error> {
    let token = text(&entry["registrytoken"]).map(Login::RegistryToken);
    if let Some(token) = token.or_else(|| text(&entry["identitytoken"]).map(Login::IdentityToken)) {
        return Ok(Some(token));
    }
    let pair = match text(&entry["auth"]) {
        Some(auth) => Some(decode(&auth).ok_or(Error::Auth)?),
        None => text(&entry["username"]).zip(text(&entry["password"])),
    };
    Ok(pair.map(|(username, password)| Login::Password { username, password }))
}

/// It forgives what `echo USER:PASSWORD | base64` adds: a newline inside, and line breaks outside.
fn decode(auth: &str) -> Option<(String, String)> {
    let digits = auth.replace(|c: char| c == '=' || c.is_ascii_whitespace(), "");
    let pair = String::from_utf8(BASE64_STANDARD_NO_PAD.decode(digits).ok()?).ok()?;
    let (username, password) = pair.trim_end_matches(['\n', '\0']).split_once(':')?;
    Some((username.to_owned(), password.to_owned()))
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(json: &str, registry: &str) -> String {
        match find(json.as_bytes(), registry) {
            Ok(Some(Entry::Login(Login::Password { username, password }))) => {
                format!("{username} {password}")
            }
            Ok(Some(Entry::Login(Login::IdentityToken(it) | Login::RegistryToken(it)))) => it,
            Ok(Some(Entry::Helper(name))) => format!("ask {name}"),
            Ok(None) => "nothing".to_owned(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn files_are_read_as_people_save_them() {
        let file = "\u{feff}".to_owned()
            + r#"{ "HttpHeaders": {}, "credsStore": "pass", "credHelpers": { "ecr.test": "ecr" },
            "auths": {
                "https://index.docker.io/v1/": { "auth": "YTpiOmM=", "email": null },
                "echoed.test": { "auth": "YTpi\nCg==" },
                "http://plain.test:5000/v2/": { "username": "a", "password": "b" },
                "ecr.test": { "auth": "YTpi" },
                "acr.test": { "auth": "YTo=", "identitytoken": "refresh" },
                "stored.test": {},
                "broken.test": { "auth": "hunter2!" }
            } }"#;
        for (registry, expected) in [
            ("docker.io", "a b:c"),
            ("echoed.test", "a b"),
            ("plain.test:5000", "a b"),
            ("plain.test", "ask pass"),
            ("ecr.test", "ask ecr"),
            ("acr.test", "refresh"),
            ("stored.test", "ask pass"),
            ("broken.test", "the registry's `auth` is not USER:PASSWORD in base64"),
        ] {
            assert_eq!(found(&file, registry), expected, "{registry}");
        }
        assert_eq!(found(r#"{ "old.test": { "auth": "YTpi" } }"#, "old.test"), "a b");
        assert_eq!(found(r#"{ "auths": null }"#, "any.test"), "nothing");
        assert_eq!(found("\n", "any.test"), "nothing");
        assert_eq!(found("{\n secret", "any.test"), "it is not JSON, at line 2 column 2");
    }
}
