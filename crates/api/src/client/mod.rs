//! A blocking client of the HTTP API.

mod address;
mod error;
mod exec;
mod route;
pub mod routes;
mod stream;

use std::time::Duration;

use model::Secrets;
use reqwest::Method;
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::HeaderValue;
use serde::Serialize;
use serde::de::DeserializeOwned;
use transport::client::Connector;

pub use address::Address;
pub use error::{Cause, Error};
pub use exec::{ExecEvent, ExecReceiver, ExecSender};
pub use route::Route;
pub use stream::Chunks;

/// Where an agent listens unless it is told otherwise.
pub const DEFAULT_ADDRESS: &str = "http://127.0.0.1:4646";

/// Long enough for a lost packet to be sent again three times.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long the server is asked to hold a blocking query.
const BLOCKING_WAIT: &str = "30s";

/// Twice a blocking query's wait. Streams send heartbeats far more often.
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
        Ok(self.read(route)?.value)
    }

    pub fn read<T: DeserializeOwned>(&self, route: &Route<T>) -> Result<Answer<T>, Error> {
        self.call(Method::GET, route, |request| request)
    }

    /// The route's value now, and then again after each change or quiet half minute, for ever.
    pub fn watch<T: DeserializeOwned>(&self, route: Route<T>) -> Watch<'_, T> {
        Watch { client: self, route, index: None }
    }

    pub fn put<T: DeserializeOwned>(
        &self,
        route: &Route<T>,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        Ok(self.call(Method::PUT, route, |request| request.json(body))?.value)
    }

    /// Sends a file as it is.
    pub fn put_bytes<T: DeserializeOwned>(
        &self,
        route: &Route<T>,
        body: Vec<u8>,
    ) -> Result<T, Error> {
        Ok(self.call(Method::PUT, route, |request| request.body(body))?.value)
    }

    pub fn delete<T: DeserializeOwned>(&self, route: &Route<T>) -> Result<T, Error> {
        Ok(self.call(Method::DELETE, route, |request| request)?.value)
    }

    fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &Route<T>,
        with_body: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer<T>, Error> {
        let asked = self.asked(&method, route);
        let response = self.send(method, route, with_body)?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let index = header("X-Nomad-Index").and_then(|index| index.parse().ok()).unwrap_or(0);
        let next_token =
            header("X-Nomad-NextToken").filter(|token| !token.is_empty()).map(str::to_owned);
        let body = response.bytes().map_err(|error| asked.failed(Cause::transport(&error)))?;
        let json = if body.trim_ascii().is_empty() { b"null" } else { &body[..] };
        let value =
            serde_json::from_slice(json).map_err(|error| asked.failed(Cause::Malformed(error)))?;
        Ok(Answer { value, index, next_token })
    }

    fn send<T>(
        &self,
        method: Method,
        route: &Route<T>,
        with_body: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let asked = self.asked(&method, route);
        let mut request = self.http.request(method, self.url("http", route)?);
        if let Some(token) = &self.token {
            request = request.header(TOKEN_HEADER, token);
        }
        if let Some(secrets) = &self.secrets {
            request = request.header(crate::SECRETS_HEADER, secrets);
        }
        let response =
            with_body(request).send().map_err(|error| asked.failed(Cause::transport(&error)))?;
        if response.status().is_success() {
            return Ok(response);
        }
        Err(asked.failed(Cause::refusal(response.status(), response)))
    }

    fn url<T>(&self, scheme: &str, route: &Route<T>) -> Result<String, Error> {
        let scope = [("namespace", &self.namespace), ("region", &self.region)];
        let route = scope
            .into_iter()
            .fold(route.clone(), |route, (name, value)| route.with_some(name, value.as_ref()));
        Ok(self.address.origin(scheme) + &route.target()?)
    }

    fn asked<T>(&self, method: &Method, route: &Route<T>) -> error::Asked {
        error::Asked {
            request: format!("{method} {}", route.path()),
            address: self.address.to_string(),
        }
    }
}

/// A series of blocking queries.
pub struct Watch<'a, T> {
    client: &'a Client,
    route: Route<T>,
    index: Option<u64>,
}

impl<T: DeserializeOwned> Watch<'_, T> {
    /// Returns at once the first time, and after that waits for a change.
    pub fn wait(&mut self) -> Result<T, Error> {
        let wait = self.index.map(|_| BLOCKING_WAIT);
        let answer = self
            .client
            .read(&self.route.clone().with_some("index", self.index).with_some("wait", wait))?;
        // Index 0 would ask the server not to wait.
        self.index = Some(answer.index.max(1));
        Ok(answer.value)
    }
}

#[cfg(test)]
mod tests;
