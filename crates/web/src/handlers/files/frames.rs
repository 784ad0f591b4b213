//! A file's contents as the body of an answer: bare, or in Nomad's JSON frames.

use std::io;
use std::time::Duration;

use api::StreamFrame;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::Stream;
use futures_util::stream::unfold;
use http::header::CONTENT_TYPE;
use model::call::{FileChange, Output};
use tokio::sync::mpsc::Receiver;

/// As often as Nomad's. Writing one is also how the agent learns that a quiet reader has gone.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Plain,
    Json,
}

pub fn respond(caller: rpc::Caller, framing: Framing) -> Response {
    // Never a type that a browser would run, whatever the file holds.
    let content_type = match framing {
        Framing::Plain => "text/plain; charset=utf-8",
        Framing::Json => "application/json",
    };
    let body = Body::from_stream(pieces(caller.output, framing));
    ([(CONTENT_TYPE, content_type)], body).into_response()
}

/// A failure breaks the connection, so that a part is not taken for the whole.
fn pieces(output: Receiver<Output>, framing: Framing) -> impl Stream<Item = io::Result<Vec<u8>>> {
    unfold(output, move |mut output| async move {
        let piece = match framing {
            Framing::Plain => plain(output.recv().await?),
            Framing::Json => match tokio::time::timeout(HEARTBEAT_INTERVAL, output.recv()).await {
                Ok(next) => frame(next?),
                Err(_) => Ok(StreamFrame::default()),
            }
            .and_then(|frame| Ok(serde_json::to_vec(&frame)?)),
        };
        Some((piece, output))
    })
}

fn plain(output: Output) -> io::Result<Vec<u8>> {
    Ok(frame(output)?.data.map(|data| data.0).unwrap_or_default())
}

fn frame(output: Output) -> io::Result<StreamFrame> {
    match output {
        Output::Chunk { file, end_offset, data } => Ok(StreamFrame {
            data: Some(data),
            file,
            offset: end_offset,
            file_event: String::new(),
        }),
        Output::FileChanged { file, change } => {
            let event = match change {
                FileChange::Truncated => "file truncated",
                FileChange::Deleted => "file deleted",
            };
            Ok(StreamFrame { file, file_event: event.to_owned(), ..StreamFrame::default() })
        }
        Output::Failed(failure) => Err(io::Error::other(failure)),
        _ => Err(io::Error::other("the node sent something other than a file's contents")),
    }
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;
    use model::call::{Data, Failure, FailureKind};
    use tokio::sync::mpsc::channel;

    use super::*;

    async fn body(outputs: Vec<Output>, framing: Framing) -> io::Result<String> {
        let (sender, receiver) = channel(outputs.len());
        outputs.into_iter().for_each(|output| sender.try_send(output).unwrap());
        drop(sender);
        let pieces: Vec<_> = pieces(receiver, framing).collect().await;
        let pieces: Vec<_> = pieces.into_iter().collect::<io::Result<_>>()?;
        Ok(String::from_utf8(pieces.concat()).unwrap())
    }

    fn chunk() -> Output {
        Output::Chunk { file: "f".to_owned(), end_offset: 2, data: Data(b"hi".to_vec()) }
    }

    #[tokio::test]
    async fn frames_follow_each_other_with_no_separator() {
        let truncated = Output::FileChanged { file: "f".to_owned(), change: FileChange::Truncated };
        let outputs = vec![chunk(), truncated];
        assert_eq!(
            body(outputs.clone(), Framing::Json).await.unwrap(),
            r#"{"Data":"aGk=","File":"f","Offset":2}{"File":"f","FileEvent":"file truncated"}"#
        );
        assert_eq!(body(outputs, Framing::Plain).await.unwrap(), "hi");
    }

    #[tokio::test]
    async fn a_failure_is_not_a_clean_end() {
        let failed = Output::Failed(Failure::new(FailureKind::Unavailable, "the node left"));
        for framing in [Framing::Plain, Framing::Json] {
            assert!(body(vec![chunk(), failed.clone()], framing).await.is_err());
        }
    }

    #[tokio::test]
    async fn a_quiet_stream_sends_heartbeats() {
        let (_sender, receiver) = channel(1);
        let first = Box::pin(pieces(receiver, Framing::Json)).next().await;
        assert_eq!(first.unwrap().unwrap(), b"{}");
    }
}
