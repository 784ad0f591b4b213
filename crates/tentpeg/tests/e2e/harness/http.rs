//! Requests to an agent's API. Paths leave out the `/v1/`.

use std::sync::LazyLock;

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use super::Agent;

/// It keeps no connection, as the agent at the other end may be killed.
pub static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    let builder = Client::builder().no_proxy().pool_max_idle_per_host(0);
    let tls = transport::client::Connector::trusting_nobody().unwrap().config();
    builder.tls_backend_preconfigured(tls).timeout(testkit::PATIENCE).build().unwrap()
});

impl Agent {
    /// For a test of statuses, headers or streams.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        CLIENT.request(method, format!("{}/v1/{path}", self.address()))
    }

    /// For polling: anything but a 200 is described, rather than failing the test.
    pub fn try_get(&self, path: &str) -> Result<Value, String> {
        json(self.request(Method::GET, path))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.try_get(path).unwrap()
    }

    #[track_caller]
    pub fn get_text(&self, path: &str) -> String {
        text(self.request(Method::GET, path)).unwrap()
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: &Value) -> Value {
        json(self.request(Method::PUT, path).json(body)).unwrap()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Value {
        json(self.request(Method::DELETE, path)).unwrap()
    }

    /// The `X-Nomad-Index` of a read.
    #[track_caller]
    pub fn index_of(&self, path: &str) -> u64 {
        let response = self.request(Method::GET, path).send().unwrap();
        response.headers()["x-nomad-index"].to_str().unwrap().parse().unwrap()
    }
}

/// Also holds the refusal to being plain text. Returns that text.
#[track_caller]
pub fn assert_refused(request: RequestBuilder, status: u16, words: &str) -> String {
    let response = request.send().unwrap();
    let (url, answered) = (response.url().clone(), response.status());
    assert_eq!(response.headers()["x-content-type-options"], "nosniff");
    assert_eq!(response.headers()["content-type"], "text/plain; charset=utf-8", "{url}");
    let text = response.text().unwrap();
    assert!(answered == status && text.contains(words), "{url}: {answered}: {text}");
    text
}

pub(super) fn text(request: RequestBuilder) -> Result<String, String> {
    let response = request.send().map_err(|error| format!("{error:?}"))?;
    let (status, url) = (response.status(), response.url().clone());
    let body = response.text().map_err(|error| format!("{error:?}"))?;
    if status == 200 { Ok(body) } else { Err(format!("{url} answered {status}: {body}")) }
}

/// An empty body is `null`.
fn json(request: RequestBuilder) -> Result<Value, String> {
    match text(request)?.as_str() {
        "" => Ok(Value::Null),
        body => serde_json::from_str(body).map_err(|error| format!("{error} in {body:?}")),
    }
}
