//! Storage profiles that come from a file or a web server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use reqwest::Method;
use serde_json::{Value, json};
use testkit::{isolated, scratch, wait_for_ok, wait_until};
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned, crypto};

use super::storage_api::{document, profile_names};
use crate::harness::*;

const COMPLAINT: &str = "keeping the storage profiles as they are";

fn watching(port: u16, keys: &str) -> Agent {
    Agent::server()
        .port(port)
        .config(&format!("server {{ storage_profiles {{ {keys} }} }}"))
        .start()
}

#[track_caller]
fn wait_for_profiles(agent: &Agent, names: &[&str]) {
    wait_for_ok("the profiles are applied", || {
        let set = agent.get("storage/profiles");
        let is_so = profile_names(&set) == names && set["tentpeg"]["last_error"] == Value::Null;
        is_so.then_some(()).ok_or(set.to_string())
    });
}

/// Gives the profiles that are in force meanwhile.
#[track_caller]
fn wait_for_error(agent: &Agent, phrase: &str) -> Vec<String> {
    wait_for_ok(&format!("the watch fails with {phrase:?}"), || {
        let set = agent.get("storage/profiles");
        let is_so = set["tentpeg"]["last_error"].as_str().is_some_and(|it| it.contains(phrase));
        is_so.then(|| profile_names(&set)).ok_or(set.to_string())
    })
}

/// A web server on loopback that answers `/profiles` as it is told, and redirects all else there.
#[derive(Clone)]
struct Site {
    port: u16,
    answer: Arc<Mutex<String>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn start(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let site = Self { port, answer: Arc::default(), requests: Arc::default() };
        let serving = site.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                match tls.clone().map(|tls| ServerConnection::new(tls).unwrap()) {
                    Some(session) => serving.serve(StreamOwned::new(session, stream)),
                    None => serving.serve(stream),
                }
            }
        });
        site
    }

    fn serve(&self, mut stream: impl Read + Write) {
        let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
        let answer = match head.starts_with("GET /profiles") {
            true => self.answer.lock().unwrap().clone(),
            false => moved("/profiles"),
        };
        self.requests.lock().unwrap().push(head);
        let _ = stream.write_all(answer.as_bytes()).and_then(|()| stream.flush());
    }

    fn answer(&self, answer: String) {
        *self.answer.lock().unwrap() = answer;
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn found(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

fn moved(to: &str) -> String {
    format!("HTTP/1.1 302 Found\r\nLocation: {to}\r\nContent-Length: 0\r\n\r\n")
}

#[test]
fn a_watched_file_is_followed_and_a_bad_one_keeps_the_last_good_set() {
    isolated(|| {
        let path = scratch().join("profiles.json");
        let write = |text: &str| write_file("profiles.json", text);
        let keys = format!(r#"uri = "file://{}", poll_interval = "1h""#, path.display());
        let mut agent = watching(4646, &keys);
        assert_eq!(wait_for_error(&agent, "No such file"), ["default"]);
        write(&document(&["a", "b"]).to_string());
        wait_for_profiles(&agent, &["a", "b"]);

        let mut changed = document(&["a"]);
        changed["profile_matrix"]["a"]["create_parameters"] = json!({ "disk": "other" });
        for (text, phrase) in
            [("", "no profile"), ("{", "profiles.json:1:"), (&changed.to_string(), r#""a""#)]
        {
            write(text);
            assert_eq!(wait_for_error(&agent, phrase), ["a", "b"]);
        }
        let status = agent.cli(&["storage", "profile", "status"]).succeeds();
        assert!(status.contains("Last Error") && status.contains("profiles.json"), "{status}");
        let put = agent.request(Method::PUT, "storage/profiles").json(&document(&["c"]));
        let refusal = put.send().unwrap();
        assert_eq!(refusal.status(), 409);
        assert!(refusal.text().unwrap().contains("profiles.json"));

        agent.kill();
        agent.restart();
        assert_eq!(wait_for_error(&agent, r#""a""#), ["a", "b"]);
        write(include_str!("../../../../../examples/profiles.hcl"));
        wait_for_profiles(&agent, &["default", "fast"]);
    });
}

#[test]
fn a_web_server_is_polled_and_each_failure_is_logged_once_without_credentials() {
    isolated(|| {
        let (site, other) = (Site::start(None), Site::start(None));
        site.answer("HTTP/1.1 503 Busy\r\nContent-Length: 7\r\n\r\nhunter2".into());
        let uri = format!("http://me:hunter2@127.0.0.1:{}/old?key=hunter2", site.port);
        let agent = watching(4646, &format!(r#"uri = "{uri}", poll_interval = "20ms""#));
        wait_for_error(&agent, "503");
        wait_until("it has tried again", || site.requests().len() > 10);
        assert_eq!(agent.process.output().matches(COMPLAINT).count(), 1);
        let first = site.requests().remove(0);
        assert!(first.starts_with("GET /old?key=hunter2 ") && first.contains("bWU6aHVudGVyMg=="));

        site.answer(found(&document(&["a"]).to_string()));
        wait_for_profiles(&agent, &["a"]);
        for (answer, phrase) in [
            (moved("/profiles"), "too many times"),
            (moved("file:///profiles"), "other than HTTP"),
            (found(&" ".repeat(3 << 20)), "limit of 2 MiB"),
            (found("{}   ").trim_end().to_owned(), "cut off"),
            (found(r#"{"error": "hunter2"}"#), "profile_matrix is missing"),
        ] {
            site.answer(answer);
            assert_eq!(wait_for_error(&agent, phrase), ["a"]);
        }

        other.answer(found(&document(&["b"]).to_string()));
        site.answer(moved(&format!("http://127.0.0.1:{}/profiles", other.port)));
        wait_for_profiles(&agent, &["b"]);
        assert!(!other.requests()[0].to_lowercase().contains("authorization"));
        assert!(
            !(agent.process.output() + &agent.get_text("storage/profiles")).contains("hunter2")
        );
    });
}

#[test]
fn a_silent_web_server_does_not_delay_the_start() {
    isolated(|| {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let agent = watching(4646, &format!(r#"uri = "http://{}/""#, silent.local_addr().unwrap()));
        let set = agent.get("storage/profiles");
        assert_eq!(profile_names(&set), ["default"]);
        assert_eq!(
            [&set["tentpeg"]["source"], &set["tentpeg"]["last_error"]],
            [&json!("built-in"), &Value::Null]
        );
    });
}

#[test]
fn https_needs_a_trusted_certificate_and_without_an_interval_is_read_once() {
    isolated(|| {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        #[expect(deprecated, reason = "ring only lacks a post-quantum key exchange")]
        let tls = ServerConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = tls.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
        let site = Site::start(Some(tls.into()));
        site.answer(moved(&format!("http://127.0.0.1:{}/profiles", site.port)));

        let uri = format!(r#"uri = "https://127.0.0.1:{}/profiles""#, site.port);
        let mut wary = watching(4646, &uri);
        assert_eq!(wait_for_error(&wary, "certificate"), ["default"]);
        wary.terminate();

        let keys = format!("{uri}, ca_file = {:?}", write_file("ca.pem", &made.cert.pem()));
        let once = watching(5646, &keys);
        wait_for_error(&once, "from HTTPS to HTTP");
        site.answer(found(&document(&["a"]).to_string()));
        wait_for_profiles(&once, &["a"]);
        assert_eq!(once.get("storage/profiles")["tentpeg"]["source"], "uri");

        // Another agent's polls are the clock.
        site.answer(found(&document(&["b"]).to_string()));
        let before = site.requests().len();
        let polling = watching(6646, &format!(r#"{keys}, poll_interval = "100ms""#));
        wait_for_profiles(&polling, &["b"]);
        wait_until("it has polled for a while", || site.requests().len() > before + 8);
        wait_for_profiles(&once, &["a"]);
    });
}
