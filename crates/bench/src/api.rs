//! The agent's HTTP API, on the trial's own loopback.
//!
//! In HTTP/1.0 an answer ends with its connection, so a socket is client enough, and no pool or
//! second thread takes part in what is timed.

use std::io::{BufRead, BufReader, Write, read_to_string};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::job::TASK;

const ADDRESS: &str = "127.0.0.1:4646";
const TIMEOUT: Duration = Duration::from_secs(60);

pub fn get(path: &str) -> Result<Value> {
    Ok(serde_json::from_str(&read_to_string(request("GET", path, "")?)?)?)
}

pub fn submit(job: &Value) -> Result<()> {
    order("POST", "jobs", &json!({ "Job": job }).to_string())
}

pub fn stop(job: &str) -> Result<()> {
    order("DELETE", &format!("job/{job}"), "")
}

pub fn signal(alloc: &str, signal: &str) -> Result<()> {
    let body = json!({ "Signal": signal, "Task": TASK }).to_string();
    order("POST", &format!("client/allocation/{alloc}/signal"), &body)
}

/// All that a job's one task has written to `stream`, which is `stdout` or `stderr`.
pub fn log(job: &str, stream: &str) -> Result<BufReader<TcpStream>> {
    let allocs = get(&format!("job/{job}/allocations"))?;
    let alloc = allocs[0]["ID"].as_str().with_context(|| format!("{job} has no allocation"))?;
    let query = format!("task={TASK}&type={stream}&origin=start&plain=true");
    request("GET", &format!("client/fs/logs/{alloc}?{query}"), "")
}

fn order(method: &str, path: &str, body: &str) -> Result<()> {
    read_to_string(request(method, path, body)?)?;
    Ok(())
}

/// The body of a successful answer.
fn request(method: &str, path: &str, body: &str) -> Result<BufReader<TcpStream>> {
    let mut socket = TcpStream::connect(ADDRESS).context("connect to the agent")?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    let length = body.len();
    let request = format!(
        "{method} /v1/{path} HTTP/1.0\r\nHost: {ADDRESS}\r\n\
         Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}"
    );
    socket.write_all(request.as_bytes())?;

    let mut answer = BufReader::new(socket);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(answer.read_line(&mut head)? > 0, "{method} {path}: the answer is cut short");
    }
    let status = head.split(' ').nth(1).unwrap_or_default();
    ensure!(status == "200", "{method} {path}: {status} {}", read_to_string(answer)?);
    Ok(answer)
}
