//! An allocation's files and logs. Its node sees to it that no path leaves its directory.

mod frames;

use api::view;
use axum::response::Response;
use model::call::{self, LogStream, Output, Start};

use self::frames::Framing;
use crate::error::{Error, Result};

use crate::relay;
use crate::request::Request;

pub async fn list(request: Request) -> Result<Response> {
    let alloc = request.id()?;
    match relay::ask(&request, alloc, call::Request::List { alloc, path: path(&request) }).await? {
        Output::Listing(files) => request.json(&Vec::from_iter(files.iter().map(view::file_info))),
        _ => Err(Error::unexpected_answer()),
    }
}

pub async fn stat(request: Request) -> Result<Response> {
    let alloc = request.id()?;
    match relay::ask(&request, alloc, call::Request::Stat { alloc, path: path(&request) }).await? {
        Output::Stat(file) => request.json(&view::file_info(&file)),
        _ => Err(Error::unexpected_answer()),
    }
}

pub async fn cat(request: Request) -> Result<Response> {
    read(&request, Start::AfterBytes(0), None, false, Framing::Plain).await
}

pub async fn read_at(request: Request) -> Result<Response> {
    // Nomad's CLI asks for the rest of a file with -1.
    let limit = request.query.parsed::<i64>("limit")?.filter(|limit| *limit > 0);
    let limit = limit.map(i64::unsigned_abs);
    read(&request, start(&request)?, limit, false, Framing::Plain).await
}

pub async fn stream(request: Request) -> Result<Response> {
    let follow = request.query.flag_or("follow", true)?;
    read(&request, start(&request)?, None, follow, framing(&request)?).await
}

pub async fn logs(request: Request) -> Result<Response> {
    let (alloc, query) = (request.id()?, &request.query);
    let task = query.required("task")?.into();
    let stream = match query.required("type")? {
        "stdout" => LogStream::Stdout,
        "stderr" => LogStream::Stderr,
        other => {
            return Err(Error::parameter("type", format!("{other:?} is not stdout or stderr")));
        }
    };
    let (start, follow, framing) = (start(&request)?, query.flag("follow")?, framing(&request)?);
    let call = call::Request::Logs { alloc, task, stream, start, follow };
    Ok(frames::respond(relay::open(&request, alloc, call).await?, framing))
}

async fn read(
    request: &Request,
    start: Start,
    limit: Option<u64>,
    follow: bool,
    framing: Framing,
) -> Result<Response> {
    let alloc = request.id()?;
    let call = call::Request::Read { alloc, path: path(request), start, limit, follow };
    Ok(frames::respond(relay::open(request, alloc, call).await?, framing))
}

fn path(request: &Request) -> String {
    request.query.text("path").unwrap_or("/").to_owned()
}

fn start(request: &Request) -> Result<Start> {
    let offset = request.query.number("offset")?.unwrap_or(0);
    match request.query.text("origin") {
        None | Some("start") => Ok(Start::AfterBytes(offset)),
        Some("end") => Ok(Start::BytesBeforeEnd(offset)),
        Some(other) => Err(Error::parameter("origin", format!("{other:?} is not start or end"))),
    }
}

fn framing(request: &Request) -> Result<Framing> {
    Ok(if request.query.flag("plain")? { Framing::Plain } else { Framing::Json })
}
