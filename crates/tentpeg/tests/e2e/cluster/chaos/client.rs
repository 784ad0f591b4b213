//! Submits and stops jobs through any server, and notes what it was told.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fastrand::Rng;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::writer::leased;
use crate::harness::{Agent, HTTP, Job, Task};

const STEADY: usize = 3;
const RUSHING: usize = 8;

/// For a rush to get under way.
const HEAD_START: Duration = Duration::from_millis(150);

/// How many jobs with a task a client keeps, before it stops the oldest.
const KEPT: usize = 2;

/// Long enough to hear a server give up waiting for a leader.
const TIMEOUT: Duration = Duration::from_secs(7);

/// A job with a task has this before its task's marker for an id. The others have a count of 0.
pub const BUSY: &str = "busy-";

/// A 503 that has either of these promises that nothing was changed.
const REFUSALS: [&str; 2] = ["No cluster leader", "could not save the change"];

#[derive(Default)]
pub struct Record {
    /// Each acknowledged job, with the index that it was given.
    pub submitted: Vec<(String, u64)>,
    pub stopped: Vec<String>,
    /// Those of which a server said that they were not made.
    pub refused: Vec<String>,
}

impl Record {
    pub fn check(&self, jobs: &[Value]) -> Result<(), String> {
        let jobs: HashMap<_, _> = jobs.iter().map(|it| (it["ID"].as_str().unwrap(), it)).collect();
        for (id, index) in &self.submitted {
            let is_it = |job: &&Value| job["CreateIndex"] == *index;
            if !jobs.get(&**id).is_some_and(is_it) {
                return Err(format!("{id} was acknowledged at index {index}, and is lost"));
            }
        }
        let is_stopped = |id: &str| jobs.get(id).is_some_and(|job| job["Stop"] == true);
        if let Some(id) = self.stopped.iter().find(|id| !is_stopped(id)) {
            return Err(format!("the stop of {id} was acknowledged, and is lost"));
        }
        match self.refused.iter().find(|id| jobs.contains_key(id.as_str())) {
            Some(id) => Err(format!("{id} was refused, and is there")),
            None => Ok(()),
        }
    }
}

/// A few steady clients, and more of them in each rush.
pub struct Clients {
    rng: Rng,
    servers: Vec<String>,
    steady: Vec<Client>,
    dismissed: Vec<JoinHandle<Record>>,
}

impl Clients {
    /// Each steady client rests for `pace` after each job.
    pub fn start(rng: Rng, servers: &[Agent], pace: Duration) -> Self {
        let servers = servers.iter().map(Agent::address).collect();
        let mut clients = Self { rng, servers, steady: Vec::new(), dismissed: Vec::new() };
        clients.steady = (0..STEADY).map(|_| clients.another(Some(pace))).collect();
        clients
    }

    /// Calls `strike` amid a stream of writes. A steady client's are too rare to be caught halfway.
    pub fn rush_during(&mut self, strike: impl FnOnce()) {
        let rushing: Vec<_> = (0..RUSHING).map(|_| self.another(None)).collect();
        thread::sleep(HEAD_START);
        strike();
        self.dismissed.extend(rushing.into_iter().map(Client::dismiss));
    }

    pub fn have_failed(&self) -> bool {
        self.steady.iter().any(|client| client.thread.is_finished())
    }

    pub fn finish(mut self) -> Vec<Record> {
        self.dismissed.extend(self.steady.into_iter().map(Client::dismiss));
        self.dismissed.into_iter().map(|thread| thread.join().unwrap()).collect()
    }

    /// One with no pace starts no task, as it will not stay to stop it.
    fn another(&mut self, pace: Option<Duration>) -> Client {
        let mut user = User {
            rng: self.rng.fork(),
            servers: self.servers.clone(),
            starts_tasks: pace.is_some(),
            busy: VecDeque::new(),
            record: Record::default(),
        };
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(pace.unwrap_or_default()) == Err(RecvTimeoutError::Timeout) {
                if user.busy.len() > KEPT { user.stop_the_oldest() } else { user.submit() }
            }
            user.record
        });
        Client { stop, thread }
    }
}

struct Client {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Record>,
}

impl Client {
    /// It still awaits the answer to what it has asked.
    fn dismiss(self) -> JoinHandle<Record> {
        drop(self.stop);
        self.thread
    }
}

struct User {
    rng: Rng,
    servers: Vec<String>,
    starts_tasks: bool,
    /// The jobs that may have a task, oldest first.
    busy: VecDeque<String>,
    record: Record,
}

enum Answer {
    Done(Value),
    NotFound,
    Refused,
    Unknown,
}

impl User {
    fn submit(&mut self) {
        let (marker, is_busy) = (testkit::marker(), self.starts_tasks && self.rng.u8(..8) == 0);
        let id = format!("{}{marker}", if is_busy { BUSY } else { "idle-" });
        let job = Job::service(&id, Task::sleeper(&marker)).count(is_busy.into());
        let job = if self.rng.bool() { leased(job) } else { job };
        if is_busy {
            self.busy.push_back(id.clone());
        }
        match self.ask(Method::PUT, "jobs", Some(json!({ "Job": job.0 }))) {
            Answer::Done(answer) => {
                let read = self.ask(Method::GET, &format!("job/{id}"), None);
                assert!(!matches!(read, Answer::NotFound), "a read missed the acknowledged {id}");
                self.record.submitted.push((id, answer["JobModifyIndex"].as_u64().unwrap()));
            }
            Answer::Refused => self.record.refused.push(id),
            Answer::Unknown => {}
            Answer::NotFound => panic!("the submission of {id} was answered with 404"),
        }
    }

    fn stop_the_oldest(&mut self) {
        let path = format!("job/{}", self.busy[0]);
        let Answer::Done(answer) = self.ask(Method::DELETE, &path, None) else { return };
        let id = self.busy.pop_front().unwrap();
        // The stop of a job that was never made succeeds too, and promises nothing.
        let was_made = self.record.submitted.iter().any(|(submitted, _)| *submitted == id);
        if was_made || answer["JobModifyIndex"] != 0 {
            self.record.stopped.push(id);
        }
    }

    fn ask(&mut self, method: Method, path: &str, body: Option<Value>) -> Answer {
        let url = format!("{}/v1/{path}", self.servers[self.rng.usize(..self.servers.len())]);
        let mut request = HTTP.request(method, &url).timeout(TIMEOUT);
        if let Some(body) = body {
            request = request.json(&body);
        }
        let Ok((status, text)) = request.send().and_then(|it| Ok((it.status(), it.text()?))) else {
            return Answer::Unknown;
        };
        let is_refusal = REFUSALS.iter().any(|words| text.contains(words));
        match status {
            StatusCode::OK => Answer::Done(serde_json::from_str(&text).unwrap()),
            StatusCode::NOT_FOUND => Answer::NotFound,
            StatusCode::SERVICE_UNAVAILABLE if is_refusal => Answer::Refused,
            StatusCode::SERVICE_UNAVAILABLE => Answer::Unknown,
            _ => panic!("{url} answered {status}: {text}"),
        }
    }
}

#[test]
fn a_record_disagrees_with_a_lost_job_a_lost_stop_and_a_refused_job() {
    let record = Record {
        submitted: vec![("a".into(), 7)],
        stopped: vec!["a".into()],
        refused: vec!["b".into()],
    };
    let job = |id: &str, at: u64, stop: bool| json!({ "ID": id, "CreateIndex": at, "Stop": stop });
    record.check(&[job("a", 7, true), job("c", 8, false)]).unwrap();
    record.check(&[]).unwrap_err();
    record.check(&[job("a", 9, true)]).unwrap_err();
    record.check(&[job("a", 7, false)]).unwrap_err();
    record.check(&[job("a", 7, true), job("b", 8, false)]).unwrap_err();
}
