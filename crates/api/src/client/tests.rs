//! The client against a socket that answers as each test says, faults included.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::thread::{self, JoinHandle};

use tempfile::TempDir;

use super::*;

fn client_of(directory: &TempDir) -> Client {
    let settings = Settings::new(Address::Unix(directory.path().join("api")));
    Client::new(Settings {
        namespace: Some("a&b".into()),
        token: Some("secret".into()),
        ..settings
    })
    .unwrap()
}

/// Gives each answer on a connection of its own. The thread returns the heads of the requests.
fn agent(answers: &'static [&str]) -> (TempDir, Client, JoinHandle<Vec<String>>) {
    let directory = TempDir::new().unwrap();
    let listener = UnixListener::bind(directory.path().join("api")).unwrap();
    let serve = move |answer: &&str| {
        let (mut stream, _) = listener.accept().unwrap();
        let head =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let head = head.collect::<Vec<_>>().join("\n");
        stream.write_all(format!("HTTP/1.1 {answer}").as_bytes()).unwrap();
        head
    };
    let client = client_of(&directory);
    (directory, client, thread::spawn(move || answers.iter().map(serve).collect()))
}

#[test]
fn a_watch_blocks_on_the_index_that_it_last_saw() {
    let (_directory, client, heads) =
        agent(&["200 OK\r\nX-Nomad-Index: 7\r\n\r\n[]", "200 OK\r\n\r\n[{}]"]);
    let mut watch = client.watch(routes::jobs());
    assert_eq!((watch.wait().unwrap().len(), watch.wait().unwrap().len()), (0, 1));
    let heads = heads.join().unwrap();
    assert!(heads[0].starts_with("GET /v1/jobs?namespace=a%26b "), "{heads:?}");
    assert!(heads[1].starts_with("GET /v1/jobs?index=7&wait=30s&namespace=a%26b "), "{heads:?}");
    assert!(heads[0].contains("x-nomad-token: secret"));
}

#[test]
fn errors_say_what_was_asked_of_whom() {
    let (directory, client, _) =
        agent(&["404 Not Found\r\n\r\njob not found", "200 OK\r\n\r\n<html>"]);
    let error = client.get(&routes::job("web")).unwrap_err();
    let expected = format!(
        "job not found\n  (asked unix://{}/api for GET /v1/job/web)",
        directory.path().display()
    );
    assert!(error.is_not_found());
    assert_eq!(error.to_string(), expected);
    let error = client.get(&routes::jobs()).unwrap_err();
    assert!(matches!(error, Error::Request { cause: Cause::Malformed(_), .. }), "{error}");
}

#[test]
fn a_redirect_is_not_followed() {
    let (_directory, client, _) =
        agent(&["307 Temporary Redirect\r\nLocation: /elsewhere\r\n\r\n"]);
    let error = client.get(&routes::jobs()).unwrap_err();
    assert!(error.to_string().contains("307"), "{error}");
}

#[test]
fn with_no_agent_the_error_says_how_to_start_one() {
    let error = client_of(&TempDir::new().unwrap()).get(&routes::jobs()).unwrap_err();
    assert!(error.is_no_agent() && error.to_string().contains("tentpeg dev"), "{error}");
}

#[test]
fn a_stream_that_is_cut_short_ends_in_an_error() {
    let (_directory, client, _) = agent(&["200 OK\r\n\r\n{\"Data\":\"aGk=\"}{}{\"Data\":\"a"]);
    let chunks: Vec<_> =
        client.frames(&routes::stream_file("id")).unwrap().map(Result::ok).collect();
    assert_eq!(chunks, [Some(b"hi".to_vec()), Some(Vec::new()), None]);
}
