//! A request that has been routed and read whole, and the ways to answer it.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use model::acl::{NamespaceCapability, Permissions};
use model::{JobKey, NamespaceName, Secrets, VariableKey, VolumeKey};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::access::{self, Need, Owner};
use crate::error::{Error, Result};
use crate::query::Query;
use crate::{Agent, workers};

pub const TOKEN_HEADER: &str = "x-nomad-token";
const EVERY_NAMESPACE: &str = "*";

/// Not `Debug`, since it holds tokens and jobs.
pub struct Request {
    pub agent: Arc<Agent>,
    pub head: Parts,
    /// The id or name in the path, if the route has one.
    pub subject: String,
    pub query: Query,
    pub body: Bytes,
    pub pretty: bool,
    pub need: Need,
    /// None, until it has been judged. With ACLs off, then all.
    pub permissions: Permissions,
    /// Of the allocation or evaluation in the path, once it has been judged by that.
    pub owner: Option<Owner>,
}

impl Request {
    pub fn id<Id: FromStr<Err: Display>>(&self) -> Result<Id> {
        self.subject
            .parse()
            .map_err(|problem| Error::invalid(format!("{problem}; give it in full")))
    }

    /// A name that may be given in the path, in the body's `field`, or alike in both.
    pub fn agreed<'a>(&'a self, field: &str, in_body: &'a str) -> Result<&'a str> {
        match (self.subject.as_str(), in_body) {
            (name, "") | ("", name) => Ok(name),
            (in_path, _) if in_path == in_body => Ok(in_path),
            (in_path, _) => {
                Err(Error::invalid(format!("{field}: {in_body:?} is not the path's {in_path:?}")))
            }
        }
    }

    /// That of its token. One that is not text reads as a secret that no token has.
    pub fn secret(&self) -> Option<&str> {
        let header = |name| Some(self.head.headers.get(name)?.to_str().unwrap_or("Bearer ?"));
        let bearer = || {
            let (scheme, secret) = header("authorization")?.split_once(' ')?;
            scheme.eq_ignore_ascii_case("bearer").then_some(secret.trim())
        };
        let is_given = |secret: &&str| !secret.is_empty();
        header(TOKEN_HEADER).filter(is_given).or_else(bearer).filter(is_given)
    }

    pub fn may(&self, namespace: &str, capability: NamespaceCapability) -> bool {
        self.permissions.in_namespace(namespace, capability)
    }

    pub fn require(&self, namespace: &str, capability: NamespaceCapability) -> Result<()> {
        access::require(self.may(namespace, capability))
    }

    /// `None` stands for all of them. A list goes by a [`Scope`](access::Scope) instead.
    pub fn namespaces(&self) -> Option<NamespaceName> {
        match self.query.text("namespace") {
            None => Some(NamespaceName::default()),
            Some(EVERY_NAMESPACE) => None,
            Some(name) => Some(name.into()),
        }
    }

    pub fn namespace(&self) -> Result<NamespaceName> {
        self.namespaces().ok_or_else(|| Error::parameter("namespace", "must name one"))
    }

    pub fn job_key(&self) -> Result<JobKey> {
        Ok(JobKey { namespace: self.namespace()?, id: self.subject.as_str().into() })
    }

    pub fn volume_key(&self) -> Result<VolumeKey> {
        Ok(VolumeKey { namespace: self.namespace()?, id: self.subject.as_str().into() })
    }

    pub fn variable_key(&self) -> Result<VariableKey> {
        Ok(VariableKey { namespace: self.namespace()?, path: self.subject.clone() })
    }

    /// Those of the header that carries them for a plugin.
    pub fn secrets(&self) -> Result<Secrets> {
        let header = self.head.headers.get(api::SECRETS_HEADER).map(|it| it.as_bytes());
        let text = str::from_utf8(header.unwrap_or_default())
            .map_err(|_| Error::invalid(format!("{}: not UTF-8", api::SECRETS_HEADER)))?;
        api::admit_secrets_header(text).map_err(Error::invalid)
    }

    pub fn prefix(&self) -> &str {
        self.query.text("prefix").unwrap_or_default()
    }

    /// Lends itself to a worker. An `async` handler reads a body in no other way.
    pub async fn off_thread<T: Send + 'static>(
        self,
        read: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<(T, Self)> {
        workers::off_thread(move || Ok((read(&self)?, self))).await
    }

    /// An empty body reads as one with no field set.
    pub fn decode<T: DeserializeOwned + Default>(&self) -> Result<T> {
        let body: Option<T> = api::decode::from_slice(&self.body).map_err(Error::invalid)?;
        Ok(body.unwrap_or_default())
    }

    pub fn json(&self, value: &impl Serialize) -> Result<Response> {
        let body = match self.pretty {
            true => serde_json::to_string_pretty(value).map(|text| text + "\n"),
            false => serde_json::to_string(value),
        };
        json_response(body)
    }
}

fn json_response(body: serde_json::Result<String>) -> Result<Response> {
    Ok(([(CONTENT_TYPE, "application/json")], body.map_err(Error::internal)?).into_response())
}
