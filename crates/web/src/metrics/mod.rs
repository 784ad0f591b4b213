//! `GET /v1/metrics`. A scrape works its series out from the state, so nothing runs between scrapes.

mod agent;
mod cluster;
mod node;
mod sheet;
mod storage;
mod tasks;
mod telemetry;

use std::time::{Duration, SystemTime};

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{ACCEPT, CONTENT_TYPE};
use model::Timestamp;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::node::Measurements;
use self::sheet::Sheet;
pub use self::telemetry::Telemetry;
use crate::Cluster;
use crate::access::{self, Need};

use crate::error::{Error, Result};
use crate::request::Request;
use crate::workers::in_turn;

const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// For each thing that may hang: the check of the token, and the measuring of the host. Together
/// they are well within the 10 s that Prometheus waits by default.
const PATIENCE: Duration = Duration::from_secs(2);

/// A scrape needs no token, so scrapes may not take all of the API's workers.
static SCRAPES: Semaphore = Semaphore::const_new(2);

/// What an agent's metrics need beside its server and its node.
pub struct Metrics {
    telemetry: Telemetry,
    tls: transport::Tls,
    started_at: Timestamp,
}

impl Metrics {
    pub fn new(telemetry: Telemetry, tls: transport::Tls) -> Self {
        Self { telemetry, tls, started_at: SystemTime::now().into() }
    }
}

pub async fn scrape(mut request: Request) -> Result<Response> {
    let is_for_prometheus = is_for_prometheus(&request)?;
    let is_judged = judge(&mut request).await?;
    let measurements = Measurements::take(&request).await;
    in_turn(&SCRAPES, move || {
        let now = SystemTime::now().into();
        let mut sheet = gather(&request, &measurements, now);
        sheet.finish(is_judged && measurements.is_complete);
        if is_for_prometheus {
            Ok(([(CONTENT_TYPE, PROMETHEUS_TEXT)], sheet.to_string()).into_response())
        } else {
            request.json(&sheet.summary(now))
        }
    })
    .await
}

fn gather<'a>(request: &'a Request, measurements: &Measurements, now: Timestamp) -> Sheet<'a> {
    let (agent, may) = (&*request.agent, &request.permissions);
    let mut sheet = Sheet::new(&agent.metrics.telemetry);
    agent::add(&mut sheet, agent);
    // From one server only, so that a sum over all of them is right.
    if let Cluster::Local(server) = &agent.cluster
        && server.leads()
    {
        let state = server.state();
        cluster::add(&mut sheet, &state, may, now);
        storage::add(&mut sheet, &state, may, now);
    }
    if let Some(own) = &agent.node {
        let vitals = own.vitals();
        node::add(&mut sheet, own, &vitals, measurements.host.as_ref());
        tasks::add(&mut sheet, &vitals, &measurements.tasks, may);
    }
    sheet
}

fn is_for_prometheus(request: &Request) -> Result<bool> {
    let accepted = request.head.headers.get(ACCEPT).and_then(|it| it.to_str().ok());
    match request.query.text("format") {
        Some("prometheus") => Ok(true),
        Some("json") => Ok(false),
        Some(other) => {
            Err(Error::parameter("format", format!("{other:?} is not prometheus or json")))
        }
        None => Ok(accepted.is_some_and(prefers_text)),
    }
}

/// Some clients of the JSON name plain text too, but only after it.
fn prefers_text(accepted: &str) -> bool {
    let before_json = accepted.split("application/json").next().unwrap_or_default();
    before_json.contains("text/plain") || before_json.contains("application/openmetrics-text")
}

/// Gives the request its token's permissions, and returns whether it could. An agent that has lost
/// its servers is the one to watch, so it goes on with none rather than fail.
async fn judge(request: &mut Request) -> Result<bool> {
    request.need = Need::Token;
    match timeout(PATIENCE, access::judge_here(request)).await {
        Ok(Err(refusal)) if refusal.status == StatusCode::FORBIDDEN => Err(refusal),
        outcome => Ok(matches!(outcome, Ok(Ok(())))),
    }
}

fn seconds(time: Timestamp) -> f64 {
    time.since(Timestamp(0)).as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_client_that_puts_text_first_gets_it() {
        assert!(prefers_text("application/openmetrics-text;version=1.0.0,*/*;q=0.1"));
        assert!(prefers_text("application/vnd.google.protobuf;q=0.7,text/plain;version=0.0.4"));
        assert!(!prefers_text("application/json, text/plain, */*"));
        assert!(!prefers_text("*/*"));
    }
}
