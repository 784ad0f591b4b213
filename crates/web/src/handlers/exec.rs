//! `alloc exec`: carries a command's input and output over a websocket.

use std::time::Duration;

use api::{ExecInput, ExecOutput, ExecResult, ExecStream};
use axum::extract::FromRequestParts;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::response::Response;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use model::call::{self, Data, Input, Output};
use serde::Deserialize;
use tokio::sync::mpsc::{Receiver, Sender};
use tokio::time::timeout;

use crate::access::{self, Need};
use crate::error::{Error, Result};
use crate::relay;
use crate::request::{Request, TOKEN_HEADER};

/// Far above the few KiB that clients send at a time.
const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// As often as Nomad's client sends them, which keeps proxies from closing a quiet session.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
/// How long a client may take over its part of the opening or the closing.
const PATIENCE: Duration = Duration::from_secs(10);
/// A control frame holds 125 bytes, two of which are the code.
const MAX_REASON_BYTES: usize = 123;

/// A browser cannot set a websocket's headers, and sends its token in a first message.
pub fn awaits_token(request: &Request) -> Result<bool> {
    Ok(request.need == Need::Exec && request.query.flag("ws_handshake")?)
}

pub async fn exec(mut request: Request) -> Result<Response> {
    let alloc = request.id()?;
    let command = serde_json::from_str::<Vec<String>>(request.query.required("command")?).ok();
    let command = command.filter(|words| !words.is_empty()).ok_or_else(|| {
        Error::parameter("command", r#"must be a JSON list of words, such as ["echo", "hi"]"#)
    })?;
    let task = request.query.required("task")?.into();
    let call = call::Request::Exec { alloc, task, command, tty: request.query.flag("tty")? };
    let upgrade = WebSocketUpgrade::from_request_parts(&mut request.head, &()).await;
    let upgrade = upgrade.map_err(|rejection| Error::invalid(rejection.body_text()))?;
    let upgrade = upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES);

    if !awaits_token(&request)? {
        let caller = relay::open(&request, alloc, call).await?;
        return Ok(upgrade.on_upgrade(|socket| converse(socket, caller)));
    }
    Ok(upgrade.on_upgrade(async move |mut socket| {
        let opened = match shake_hands(&mut socket, &mut request).await {
            Ok(()) => relay::open(&request, alloc, call).await,
            Err(error) => Err(error),
        };
        match opened {
            Ok(caller) => converse(socket, caller).await,
            Err(error) => close(socket, Err(error)).await,
        }
    }))
}

async fn shake_hands(socket: &mut WebSocket, request: &mut Request) -> Result<()> {
    if let Some(secret) = read_handshake(socket).await?.filter(|secret| !secret.is_empty()) {
        let secret = secret.try_into().map_err(|_| Error::denied())?;
        request.head.headers.insert(TOKEN_HEADER, secret);
    }
    access::judge_here(request).await
}

async fn read_handshake(socket: &mut WebSocket) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Handshake {
        version: u32,
        auth_token: Option<String>,
    }
    if let Ok(Some(Ok(message))) = timeout(PATIENCE, socket.recv()).await
        && let Ok(Handshake { version: 1, auth_token }) =
            serde_json::from_slice(&message.into_data())
    {
        return Ok(auth_token);
    }
    Err(Error::parameter("ws_handshake", r#"the first message must hold "version": 1"#))
}

/// The two directions run apart, so that a command that reads no input can still write.
async fn converse(socket: WebSocket, caller: rpc::Caller) {
    let (mut sink, mut stream) = socket.split();
    let outcome = tokio::select! {
        outcome = carry_input(&mut stream, caller.input) => outcome,
        outcome = carry_output(caller.output, &mut sink) => outcome,
    };
    if let Ok(socket) = sink.reunite(stream) {
        close(socket, outcome).await;
    }
}

async fn carry_input(stream: &mut SplitStream<WebSocket>, inputs: Sender<Input>) -> Result<()> {
    while let Some(message) = stream.next().await {
        let message = message.map_err(Error::invalid)?;
        if matches!(message, Message::Text(_) | Message::Binary(_)) {
            for input in read_inputs(&message.into_data())? {
                // A command that has ended takes no input, but its last output is still due.
                inputs.send(input).await.ok();
            }
        }
    }
    Ok(())
}

fn read_inputs(message: &[u8]) -> Result<impl Iterator<Item = Input> + use<>> {
    let frame: ExecInput = api::decode::from_slice(message)
        .map_err(|error| Error::invalid(format!("invalid exec message: {error}")))?;
    let stdin = frame.stdin.unwrap_or_default();
    let resize =
        frame.tty_size.map(|size| Input::Resize { rows: size.height, columns: size.width });
    let inputs = [resize, stdin.data.map(Input::Stdin), stdin.close.then_some(Input::CloseStdin)];
    Ok(inputs.into_iter().flatten())
}

async fn carry_output(
    mut outputs: Receiver<Output>,
    sink: &mut SplitSink<WebSocket, Message>,
) -> Result<()> {
    let mut send = async |frame: ExecOutput| {
        let text = serde_json::to_string(&frame).map_err(Error::internal)?;
        sink.send(Message::text(text)).await.map_err(Error::internal)
    };
    let nothing = ExecOutput::default;
    let carrying = |data: Data| Some(ExecStream { data: Some(data), close: false });
    let closed = || Some(ExecStream { data: None, close: true });
    loop {
        let frame = match timeout(HEARTBEAT_INTERVAL, outputs.recv()).await {
            Err(_) => nothing(),
            Ok(Some(Output::Stdout(data))) => ExecOutput { stdout: carrying(data), ..nothing() },
            Ok(Some(Output::Stderr(data))) => ExecOutput { stderr: carrying(data), ..nothing() },
            Ok(Some(Output::Exited(exit))) => {
                send(ExecOutput { stdout: closed(), ..nothing() }).await?;
                send(ExecOutput { stderr: closed(), ..nothing() }).await?;
                let result = Some(ExecResult { exit_code: exit.code });
                return send(ExecOutput { exited: true, result, ..nothing() }).await;
            }
            Ok(Some(Output::Failed(failure))) => return Err(failure.into()),
            Ok(_) => return Err(Error::unavailable("the node hung up before the command ended")),
        };
        send(frame).await?;
    }
}

/// Waits for the client's own close: dropping a socket with input unread resets the connection,
/// which can lose the last output.
async fn close(mut socket: WebSocket, outcome: Result<()>) {
    let (code, reason) = match &outcome {
        Ok(()) => (close_code::NORMAL, ""),
        Err(error) => (close_code::ERROR, error.message.as_str()),
    };
    let reason = reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].into();
    if socket.send(Message::Close(Some(CloseFrame { code, reason }))).await.is_ok() {
        let drain = async { while let Some(Ok(_)) = socket.recv().await {} };
        timeout(PATIENCE, drain).await.ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inputs(message: &str) -> Result<Vec<Input>> {
        read_inputs(message.as_bytes()).map(Iterator::collect)
    }

    #[test]
    fn each_kind_of_message_is_read() {
        assert_eq!(inputs("{}"), Ok(vec![]));
        assert_eq!(
            inputs(r#"{"stdin": {"data": "aGk=", "close": true}}"#),
            Ok(vec![Input::Stdin(Data(b"hi".to_vec())), Input::CloseStdin])
        );
        assert_eq!(
            inputs(r#"{"tty_size": {"height": 24, "width": 80}}"#),
            Ok(vec![Input::Resize { rows: 24, columns: 80 }])
        );
        assert!(inputs(r#"{"stdin": {"data": "?"}}"#).is_err());
    }
}
