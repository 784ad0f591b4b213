//! Answering a registry that asks who is there.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde::Deserialize;
use url::{Url, form_urlencoded};

use super::transport::{Answer, Call, Transport, header_value, host_name};
use super::{complaint, remark};
use crate::credentials::Login;
use crate::error::{PullError, Remark, Result};
use crate::patience::Patience;

const MAX_TOKEN_BYTES: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Challenge {
    Basic,
    Bearer { realm: String, service: Option<String>, scope: Option<String> },
}

/// What came of a challenge.
pub(super) enum Reply {
    Authorization(HeaderValue),
    Refused(Remark),
}

/// Who asks for what.
pub(super) struct Applicant<'a> {
    pub registry: &'a Url,
    pub repository: &'a str,
    pub login: Option<&'a Login>,
}

impl Challenge {
    /// A token is preferred, since it can be had with no login.
    pub fn of(answer: &Answer) -> Option<Self> {
        if answer.status != StatusCode::UNAUTHORIZED {
            return None;
        }
        let headers = answer.headers.get_all(WWW_AUTHENTICATE).iter();
        let all = headers.filter_map(|header| header.to_str().ok()).flat_map(Self::parse);
        all.min_by_key(|challenge| *challenge == Self::Basic)
    }

    fn parse(header: &str) -> Vec<Self> {
        let mut schemes = Vec::<(String, BTreeMap<String, String>)>::new();
        for item in items(header) {
            let (words, value) = item.split_once('=').map_or((&*item, None), |(a, b)| (a, Some(b)));
            let mut words = words.split_whitespace().map(str::to_lowercase);
            let key = value.and_then(|_| words.next_back());
            schemes.extend(words.map(|scheme| (scheme, BTreeMap::new())));
            if let Some((_, parameters)) = schemes.last_mut() {
                parameters.extend(key.zip(value.map(|value| value.trim().to_owned())));
            }
        }
        let known = schemes.into_iter().filter_map(|(scheme, mut parameters)| match &*scheme {
            "basic" => Some(Self::Basic),
            "bearer" => Some(Self::Bearer {
                realm: parameters.remove("realm")?,
                service: parameters.remove("service"),
                scope: parameters.remove("scope"),
            }),
            _ => None,
        });
        known.collect()
    }

    pub fn reply(&self, who: &Applicant, via: &Transport, patience: &Patience) -> Result<Reply> {
        match (self, who.login) {
            (_, Some(Login::RegistryToken(token))) => bearer(token),
            (Self::Basic, Some(Login::Password { username, password })) => {
                basic(username, password).map(Reply::Authorization)
            }
            (Self::Basic, _) => Ok(Reply::Refused(Remark(Some("it wants a password".into())))),
            (Self::Bearer { realm, service, scope }, login) => {
                let server = via.referral(who.registry, realm, "token server")?;
                let own_scope = format!("repository:{}:pull", who.repository);
                let scopes = scope.as_ref().unwrap_or(&own_scope).split(' ');
                let mut fields = Vec::from_iter(scopes.map(|scope| ("scope", scope)));
                fields.extend(service.as_deref().map(|service| ("service", service)));
                read_token(via.send(token_call(server, &fields, login)?, patience)?, patience)
            }
        }
    }
}

/// Splits at the commas that are not in quotes, and drops the quotes.
fn items(header: &str) -> Vec<String> {
    let (mut items, mut item, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = header.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '\\' if is_quoted => item.extend(characters.next()),
            ',' if !is_quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(character),
        }
    }
    items.push(item);
    items
}

fn token_call(mut url: Url, fields: &[(&str, &str)], login: Option<&Login>) -> Result<Call> {
    let mut headers = HeaderMap::new();
    if let Some(Login::IdentityToken(token)) = login {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("grant_type", "refresh_token"), ("client_id", "tentpeg")])
            .append_pair("refresh_token", token)
            .extend_pairs(fields)
            .finish();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        return Ok(Call { method: Method::POST, url, headers, body: form.into() });
    }
    url.query_pairs_mut().extend_pairs(fields);
    if let Some(Login::Password { username, password }) = login {
        url.query_pairs_mut().append_pair("account", username);
        headers.insert(AUTHORIZATION, basic(username, password)?);
    }
    Ok(Call { method: Method::GET, url, headers, body: Bytes::new() })
}

fn read_token(mut answer: Answer, patience: &Patience) -> Result<Reply> {
    #[derive(Default, Deserialize)]
    struct Grant {
        token: Option<String>,
        access_token: Option<String>,
    }

    match answer.status.as_u16() {
        200 => {}
        // OAuth2 turns a refresh token down with 400.
        400 | 401 | 403 => return Ok(Reply::Refused(remark(answer, patience))),
        _ => return Err(complaint(answer, patience)),
    }
    let what = format!("the answer of the token server {}", host_name(&answer.url));
    let json = answer.read_all(&what, MAX_TOKEN_BYTES, patience)?;
    let Grant { token, access_token } = serde_json::from_slice(&json).unwrap_or_default();
    let token = token.into_iter().chain(access_token).find(|token| !token.is_empty());
    bearer(&token.ok_or_else(|| PullError::unusable(what, "it holds no token"))?)
}

fn basic(username: &str, password: &str) -> Result<HeaderValue> {
    header_value(&format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}"))))
}

fn bearer(token: &str) -> Result<Reply> {
    header_value(&format!("Bearer {token}")).map(Reply::Authorization)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn quoted_values_come_through_whatever_they_hold(realm in "[!-~]{1,20}", noise in ".*") {
            let escaped = realm.replace('\\', r"\\").replace('"', r#"\""#);
            let header = format!(
                r#"Negotiate, Basic realm="x", BEARER Realm = "{escaped}",scope="a:b,c d",service=s"#
            );
            let (service, scope) = (Some("s".into()), Some("a:b,c d".into()));
            let expected = [Challenge::Basic, Challenge::Bearer { realm, service, scope }];
            prop_assert_eq!(Challenge::parse(&header), expected);
            Challenge::parse(&noise);
        }
    }
}
