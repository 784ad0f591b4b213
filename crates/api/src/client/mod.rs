//! A blocking client of the HTTP API.

mod address;
mod error;
mod exchange;
mod exec;
mod route;
pub mod routes;
mod stream;
mod watch;

use std::time::Duration;

use model::Secrets;
use reqwest::Method;
use reqwest::header::HeaderValue;
use serde::Serialize;
use serde::de::DeserializeOwned;
use transport::client::Connector;

pub use address::Address;
pub use error::{Cause, Error};
use exchange::Body;
pub use exec::{ExecEvent, ExecReceiver, ExecSender};
pub use route::Route;
pub use stream::Chunks;
pub use watch::Watch;

/// Where an agent listens unless it is told otherwise.
pub const DEFAULT_ADDRESS: &str = "http://127.0.0.1:4646";

/// Long enough for a lost packet to be sent again three times.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Twice the wait of a [`Watch`]. Streams send heartbeats far more often.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);

const TOKEN_HEADER: &str = "X-Nomad-Token";

/// Which agent to ask, and as whom.
#[derive(Clone)]
pub struct Settings {
    pub address: Address,
    pub namespace: Option<String>,
    pub region: Option<String>,
    pub token: Option<String>,
    /// Only an `https` address uses it.
    pub tls: transport::client::Settings,
}

impl Settings {
    /// Anonymous, and in the agent's own region and default namespace.
    pub fn new(address: Address) -> Self {
        Self { address, namespace: None, region: None, token: None, tls: Default::default() }
    }
}

/// What a read returned, with its headers.
#[derive(Debug)]
pub struct Answer<T> {
    pub value: T,
    /// The index to block on for the next change.
    pub index: u64,
    /// Where the next page of a list starts.
    pub next_token: Option<String>,
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Client {
    http: reqwest::blocking::Client,
    tls: Connector,
    address: Address,
    namespace: Option<String>,
    region: Option<String>,
    token: Option<HeaderValue>,
    secrets: Option<HeaderValue>,
}

impl Client {
    pub fn new(settings: Settings) -> Result<Self, Error> {
        let Settings { address, namespace, region, token, tls } = settings;
        let tls =
            if address.has_tls() { Connector::new(&tls) } else { Connector::trusting_nobody() }?;
        // A redirect would carry the token to whoever it names.
        let mut builder = reqwest::blocking::Client::builder()
            .tls_backend_preconfigured(tls.config())
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(SILENCE_TIMEOUT);
        if address.is_local() {
            builder = builder.no_proxy();
        }
        if let Address::Unix(path) = &address {
            builder = builder.unix_socket(path.as_path());
        }
        let token = token.map(|token| HeaderValue::from_str(token.trim())).transpose();
        let mut token = token.map_err(|_| Error::Token)?;
        token.iter_mut().for_each(|token| token.set_sensitive(true));
        let http = builder.build().map_err(Error::Setup)?;
        Ok(Self { http, tls, address, namespace, region, token, secrets: None })
    }

    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The same client, asking in another namespace.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self.clone() }
    }

    /// The same client, with secrets for a plugin in each request's header.
    pub fn with_secrets(&self, secrets: &Secrets) -> Result<Self, Error> {
        let mut pairs = Vec::new();
        for (key, value) in &secrets.0 {
            let pair = format!("{key}={value}");
            // The header has no escapes, and loses the spaces at its ends.
            let is_garbled = pair.contains(|c: char| c == ',' || c.is_control());
            if is_garbled || key.contains('=') || pair.trim() != pair {
                return Err(Error::Secret { key: key.clone() });
            }
            pairs.push(pair);
        }
        let header = HeaderValue::from_str(&pairs.join(",")).ok();
        let mut secrets = header.filter(|header| !header.is_empty());
        secrets.iter_mut().for_each(|header| header.set_sensitive(true));
        Ok(Self { secrets, ..self.clone() })
    }

    pub fn get<T: DeserializeOwned>(&self, route: &Route<T>) -> Result<T, Error> {
        self.call(Method::GET, &route.target, Body::None)?.parse()
    }

    pub fn read<T: DeserializeOwned>(&self, route: &Route<T>) -> Result<Answer<T>, Error> {
        let reply = self.call(Method::GET, &route.target, Body::None)?;
        Ok(Answer { value: reply.parse()?, index: reply.index, next_token: reply.next_token })
    }

    /// The route's value now, and then again after each change or quiet half minute, for ever.
    pub fn watch<T: DeserializeOwned>(&self, route: Route<T>) -> Watch<'_, T> {
        Watch::new(self, route)
    }

    pub fn put<T: DeserializeOwned>(
        &self,
        route: &Route<T>,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let json = serde_json::to_vec(body).map_err(Error::Body)?;
        self.call(Method::PUT, &route.target, Body::Json(json))?.parse()
    }

    /// Sends a file as it is.
    pub fn put_bytes<T: DeserializeOwned>(
        &self,
        route: &Route<T>,
        body: Vec<u8>,
    ) -> Result<T, Error> {
        self.call(Method::PUT, &route.target, Body::File(body))?.parse()
    }

    pub fn delete<T: DeserializeOwned>(&self, route: &Route<T>) -> Result<T, Error> {
        self.call(Method::DELETE, &route.target, Body::None)?.parse()
    }
}

#[cfg(test)]
mod tests;
