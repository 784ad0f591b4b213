//! One request and its answer, whatever their types.

use std::fmt::Display;
use std::time::Duration;

use reqwest::Method;
use reqwest::blocking::Response;
use reqwest::header::CONTENT_TYPE;
use serde::de::DeserializeOwned;

use super::error::Asked;
use super::route::Target;
use super::{Cause, Client, Error, TOKEN_HEADER};

/// Longer than an agent waits for a snapshot.
const UPLOAD_TIMEOUT: Duration = Duration::from_mins(20);

pub(super) enum Body {
    None,
    Json(Vec<u8>),
    File(Vec<u8>),
    /// It may be slow to take in.
    LargeFile(Vec<u8>),
}

/// An answer that has come whole.
pub(super) struct Reply {
    asked: Asked,
    body: Vec<u8>,
    pub index: u64,
    pub next_token: Option<String>,
}

impl Reply {
    /// An empty body reads as null.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let json = if self.body.trim_ascii().is_empty() { b"null" } else { &self.body[..] };
        serde_json::from_slice(json).map_err(|error| self.asked.failed(Cause::Malformed(error)))
    }
}

impl Client {
    pub(super) fn call(&self, method: Method, target: &Target, body: Body) -> Result<Reply, Error> {
        let (response, asked) = self.send(method, target, body)?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let index = header("X-Nomad-Index").and_then(|index| index.parse().ok()).unwrap_or(0);
        let next_token =
            header("X-Nomad-NextToken").filter(|token| !token.is_empty()).map(str::to_owned);
        let body = response.bytes().map_err(|error| asked.broken(&error))?;
        Ok(Reply { asked, body: body.into(), index, next_token })
    }

    /// Returns once the head of a successful answer has come.
    pub(super) fn send(
        &self,
        method: Method,
        target: &Target,
        body: Body,
    ) -> Result<(Response, Asked), Error> {
        let asked = self.asked(&method, target);
        let mut request = self.http.request(method, self.url("http", target)?);
        if let Some(token) = &self.token {
            request = request.header(TOKEN_HEADER, token);
        }
        if let Some(secrets) = &self.secrets {
            request = request.header(crate::SECRETS_HEADER, secrets);
        }
        let request = match body {
            Body::None => request,
            Body::Json(json) => request.header(CONTENT_TYPE, "application/json").body(json),
            Body::File(file) => request.body(file),
            Body::LargeFile(file) => request.body(file).timeout(UPLOAD_TIMEOUT),
        };
        let response = request.send().map_err(|error| asked.broken(&error))?;
        if response.status().is_success() {
            return Ok((response, asked));
        }
        Err(asked.failed(Cause::refusal(response.status(), response)))
    }

    pub(super) fn url(&self, scheme: &str, target: &Target) -> Result<String, Error> {
        let mut target = target.clone();
        for (name, value) in [("namespace", &self.namespace), ("region", &self.region)] {
            target.add(name, value.as_ref().map(|value| value as &dyn Display));
        }
        Ok(self.address.origin(scheme) + &target.path_and_query()?)
    }

    pub(super) fn asked(&self, method: &Method, target: &Target) -> Asked {
        Asked { request: format!("{method} {}", target.path()), address: self.address.to_string() }
    }
}
