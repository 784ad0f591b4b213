//! Docker's credential helpers.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::Login;
use crate::error::{PullError, Result, quoted};
use crate::patience::Patience;
use crate::reference::DOCKER_HUB;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: u64 = 1 << 20;
/// The name that `docker login` files Docker Hub under.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    username: String,
    secret: String,
}

pub(super) fn ask(name: &str, registry: &str, patience: &Patience) -> Result<Option<Login>> {
    let program = format!("docker-credential-{name}");
    let failed = |cause: &str| PullError::Credentials {
        registry: registry.to_owned(),
        cause: format!("{} {cause}", quoted(&program)),
    };
    if name.contains('/') {
        return Err(failed("is a path, and a helper is found by name on PATH"));
    }
    let key = if registry == DOCKER_HUB { DOCKER_HUB_KEY } else { registry };
    let (status, output) = patience
        .wait(async { tokio::time::timeout(TIME_LIMIT, run(&program, key)).await })?
        .map_err(|_| failed(&format!("gave no answer in {TIME_LIMIT:?}")))?
        .map_err(|error| failed(&format!("cannot be run: {error}")))?;
    match status.success() {
        true => login(&output).ok_or_else(|| failed("did not answer with a Username and a Secret")),
        false if output.contains("credentials not found") => Ok(None),
        // It may have printed its answer before it failed.
        false if output.contains('{') => Err(failed(&format!("failed ({status})"))),
        false => Err(failed(format!("failed ({status}) {}", quoted(&output)).trim_end())),
    }
}

fn login(output: &str) -> Option<Option<Login>> {
    let Answer { username, secret } = serde_json::from_str(output).ok()?;
    Some((!secret.is_empty()).then_some(match username.as_str() {
        "<token>" => Login::IdentityToken(secret),
        _ => Login::Password { username, password: secret },
    }))
}

async fn run(program: &str, key: &str) -> io::Result<(ExitStatus, String)> {
    let mut command = Command::new(program);
    command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.kill_on_drop(true).spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // A helper with one answer need not read the question.
        let _ = input.write_all(key.as_bytes()).await;
    }
    let mut output = Vec::new();
    if let Some(pipe) = child.stdout.take() {
        pipe.take(MAX_ANSWER_BYTES).read_to_end(&mut output).await?;
    }
    Ok((child.wait().await?, String::from_utf8_lossy(&output).into_owned()))
}
