//! Asks whether a server would let a node in, without opening a session.

use bytes::Bytes;
use transport::Tls;

use crate::forward;
use crate::link::{BoxError, dial, root_cause};

/// Why a server gave no answer.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(String);

/// Returns the `Date` of the server's answer, if it has one. It has no deadline of its own.
pub async fn probe(server: &str, tls: &Tls) -> Result<Option<String>, Unreachable> {
    let ask = async {
        let request = http::Request::get("/v1/status/leader").body(Bytes::new())?;
        let answer = dial(server, tls).await?.forward(forward::pack_request(&request)).await?;
        let date = answer.metadata().get("date").and_then(|date| date.to_str().ok());
        Ok::<_, BoxError>(date.map(str::to_owned))
    };
    ask.await.map_err(|error| Unreachable(root_cause(&*error)))
}
