//! What only a node can do: signals, restarts, clean-ups and figures of use.

use api::{AllocRestartRequest, AllocSignalRequest, view};
use axum::response::Response;
use model::Signal;
use model::call::{self, Output, RestartScope};

use crate::error::{Error, Result};
use crate::relay;
use crate::request::Request;

pub async fn host_stats(request: Request) -> Result<Response> {
    match relay::ask_node(&request, call::Request::HostUsage).await? {
        Output::HostUsage(usage) => request.json(&view::host_stats(&usage)),
        _ => Err(Error::unexpected_answer()),
    }
}

pub async fn stats(request: Request) -> Result<Response> {
    let alloc = request.id()?;
    let answer = relay::ask(&request, alloc, call::Request::AllocUsage { alloc }).await?;
    let Output::AllocUsage(mut tasks) = answer else { return Err(Error::unexpected_answer()) };
    if let Some(only) = request.query.text("task") {
        tasks.retain(|task, _| task.as_str() == only);
    }
    request.json(&view::alloc_usage(&tasks))
}

pub async fn collect_all(request: Request) -> Result<Response> {
    done(&request, relay::ask_node(&request, call::Request::Collect { alloc: None }).await?)
}

pub async fn collect(request: Request) -> Result<Response> {
    let alloc = request.id()?;
    let call = call::Request::Collect { alloc: Some(alloc) };
    done(&request, relay::ask(&request, alloc, call).await?)
}

pub async fn signal(request: Request) -> Result<Response> {
    let alloc = request.id()?;
    let (body, request) = request.off_thread(Request::decode).await?;
    let AllocSignalRequest { task, signal } = body;
    let signal = signal.parse::<Signal>();
    let signal = signal.map_err(|problem| Error::invalid(format!("Signal: {problem}")))?;
    let task = (!task.is_empty()).then(|| task.into());
    done(
        &request,
        relay::ask(&request, alloc, call::Request::Signal { alloc, task, signal }).await?,
    )
}

pub async fn restart(request: Request) -> Result<Response> {
    let alloc = request.id()?;
    let (body, request) = request.off_thread(Request::decode).await?;
    let AllocRestartRequest { task_name, all_tasks } = body;
    let scope = match (task_name.as_str(), all_tasks) {
        ("", false) => RestartScope::RunningTasks,
        ("", true) => RestartScope::AllTasks,
        (task, false) => RestartScope::Task(task.into()),
        (_, true) => return Err(Error::invalid("AllTasks: cannot be set along with TaskName")),
    };
    done(&request, relay::ask(&request, alloc, call::Request::Restart { alloc, scope }).await?)
}

/// Nomad's client insists on an object.
fn done(request: &Request, answer: Output) -> Result<Response> {
    match answer {
        Output::Done => request.json(&api::Acknowledgement {}),
        _ => Err(Error::unexpected_answer()),
    }
}
