//! Registries that fail, stall or redirect, a disk that fills, and pulls that meet.

use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, thread};

use oci::{Digest, PullError};
use testkit::wait_until;

use crate::harness::{Ask, Node, Open, assert_may_pass, assert_unfit, layer, read};
use crate::web::{Message, Server};

const REGISTRY: &str = "127.0.0.1:5000";

fn name(front: &Server, tag: &str) -> String {
    format!("{}/app:{tag}", front.address)
}

fn large_text() -> String {
    (0..40_000).map(|number| format!("{number} ")).collect()
}

/// Sends the head of the registry's answer, and half of its body.
fn send_half(request: &Message, stream: &mut TcpStream) {
    let mut answer = request.send(REGISTRY);
    answer.body.truncate(answer.body.len() / 2);
    answer.write(stream);
}

#[test]
fn a_pull_goes_on_through_faults_that_pass() {
    testkit::isolated(|| {
        let Some(registry) = Open::start(5000) else { return };
        let content = layer(&[("file", &large_text())]);
        registry.push("1", &[&content]);
        let (digest, turn) = (Digest::of(&content), AtomicUsize::new(0));
        let front = Server::with_stream(move |request, stream| {
            if request.subject().ends_with("/down") {
                return Message::answer(429, &["Retry-After: 3600"], b"").write(stream);
            }
            let is_config =
                request.subject().contains("blobs") && !request.head.contains(digest.hex());
            match (!is_config).then(|| turn.fetch_add(1, Ordering::Relaxed)) {
                Some(0) => Message::answer(429, &["Retry-After: 0"], b"").write(stream),
                Some(1 | 3) => send_half(request, stream),
                Some(4) => Message::answer(503, &[], b"").write(stream),
                Some(5) => send_half(request, stream),
                // As from a server that knows no ranges.
                Some(6) => {
                    let head = request.head.replace("range:", "ignored:");
                    Message { head, body: Vec::new() }.send(REGISTRY).write(stream);
                }
                _ => request.send(REGISTRY).write(stream),
            }
        });

        assert_eq!(read(&Node::new().pull(&name(&front, "1")).unwrap(), "file"), large_text());
        assert_eq!(front.requests(&format!("range: bytes={}-", content.len() / 2)).len(), 2);
        assert_eq!(front.requests(&format!("range: bytes={}-", content.len() / 4 * 3)).len(), 1);
        assert_may_pass(Node::new().pull(&name(&front, "down")), "429 Too Many Requests");
    });
}

#[test]
fn a_redirect_takes_no_login_along_and_every_answer_has_a_limit() {
    testkit::isolated(|| {
        let Some(registry) = Open::start(5000) else { return };
        registry.push("1", &[&layer(&[("file", "")])]);
        let store = Server::start(|request| match request.subject().contains("nosy") {
            true => Message::answer(401, &["WWW-Authenticate: Basic"], b""),
            false => request.send(REGISTRY),
        });
        let elsewhere = store.address.clone();
        let front = Server::start(move |request| {
            let moved = |host: &str| {
                let to = format!("Location: {host}{}?signature=s", request.subject());
                Message::answer(307, &[to.replace("?signature=s?", "?").as_str()], b"")
            };
            match request.subject() {
                path if path.contains("nosy") => moved(&format!("http://{elsewhere}")),
                _ if request.header("authorization").is_none() => {
                    Message::answer(401, &["WWW-Authenticate: Basic"], b"")
                }
                path if path.contains("loop") => moved(""),
                _ => moved(&format!("http://{elsewhere}")),
            }
        });
        let pull = |tag| Node::new().ask(&name(&front, tag), Ask::password("mine"));

        pull("1").unwrap();
        assert_unfit(pull("nosy"), &format!("{} answered 401", store.address));
        assert_eq!((store.requests("").len(), store.requests("authorization").len()), (4, 0));
        assert_unfit(pull("loop"), "redirects too many times");
    });
}

#[test]
fn a_document_past_its_limit_is_refused_under_a_cap() {
    testkit::isolated(|| {
        testkit::Cap { memory_mib: 128, cpu_seconds: 20 }.run(|| {
            let layer = oci::Digest::of(b"");
            let many =
                serde_json::json!({ "rootfs": { "diff_ids": vec![layer; 501] } }).to_string();
            let front = Server::start(move |request| {
                let size = match request.subject().rsplit('/').next() {
                    Some("padded") => return Message::answer(200, &[], &vec![b' '; 5 << 20]),
                    Some("loop") => return Message::answer(307, &["Location: /loop"], b""),
                    Some("heavy") => (8 << 20) + 1,
                    Some("many") => many.len(),
                    _ => return Message::answer(200, &[], many.as_bytes()),
                };
                let config =
                    serde_json::json!({ "digest": oci::Digest::of(many.as_bytes()), "size": size });
                let manifest = serde_json::json!({ "schemaVersion": 2, "config": config });
                Message::answer(200, &[], manifest.to_string().as_bytes())
            });
            for (tag, cause) in [
                ("padded", "its manifest is not usable: it is larger than the limit of 4 MiB"),
                ("heavy", "its configuration is not usable: it is larger than the limit of 8 MiB"),
                ("many", "it has 501 layers, and the limit is 500"),
                ("loop", "redirects too many times"),
            ] {
                assert_unfit(Node::new().pull(&name(&front, tag)), cause);
            }
        });
    });
}

#[test]
fn a_registry_that_a_redirect_leads_to_is_asked_for_a_token_with_no_login() {
    testkit::isolated(|| {
        let Some(registry) = Open::start(5000) else { return };
        registry.push("1", &[&layer(&[("file", "text")])]);
        let tokens = Server::start(|_| Message::answer(200, &[], br#"{"token": "guest"}"#));
        let challenge = format!(r#"WWW-Authenticate: Bearer realm="http://{}""#, tokens.address);
        let behind = Server::start(move |request| match request.header("authorization") {
            _ if request.subject().ends_with("/barred") => Message::answer(403, &[], b""),
            Some("Bearer guest") => request.send(REGISTRY),
            _ => Message::answer(401, &[&challenge], b""),
        });
        let moved = format!("Location: http://{}", behind.address);
        let front = Server::start(move |request| match request.header("authorization") {
            Some(_) => Message::answer(307, &[&format!("{moved}{}", request.subject())], b""),
            None => Message::answer(401, &["WWW-Authenticate: Basic"], b""),
        });
        let pull = |tag| Node::new().ask(&name(&front, tag), Ask::password("mine"));

        assert_eq!(read(&pull("1").unwrap(), "file"), "text");
        assert_unfit(pull("barred"), &format!("{} answered 403", behind.address));
        assert!(tokens.requests("authorization").is_empty() && behind.requests("Basic").is_empty());
        assert!(front.requests("guest").is_empty());
    });
}

#[test]
fn a_hung_pull_ends_leaves_nothing_and_holds_up_no_other_registry() {
    testkit::isolated(|| {
        let Some(registry) = Open::start(5000) else { return };
        let content = layer(&[("first", ""), ("file", &large_text())]);
        registry.push("1", &[&content]);
        let digest = Digest::of(&content);
        let front = Server::with_stream(move |request, stream| {
            if !request.head.contains(digest.hex()) {
                return request.send(REGISTRY).write(stream);
            }
            if request.header("range").is_none() {
                send_half(request, stream);
            }
            thread::park_timeout(Duration::MAX);
        });
        let (node, hung) = (Node::new(), name(&front, "1"));
        let is_empty = |node: &Node| ["layers", "pins", "tmp"].map(|it| node.count(it)) == [0; 3];

        let brief = Ask { timeout: Some(Duration::from_millis(300)), ..Ask::default() };
        assert_may_pass(node.ask(&hung, brief), "timed out after 300ms");
        let hasty = Node::with(|it| it.stall_timeout = Duration::from_millis(100));
        assert_may_pass(hasty.pull(&hung), "it sent nothing for 100ms");
        assert!(is_empty(&node) && is_empty(&hasty));

        let (node, ask) = (Node::new(), Ask::default());
        thread::scope(|scope| {
            let pull = scope.spawn(|| node.ask(&hung, ask.clone()));
            wait_until("a layer is half here", || node.told("progress") > 0);
            node.puller.store.collect(Duration::ZERO).unwrap();
            assert_eq!((node.count("layers"), node.count("tmp")), (0, 1));
            node.pull(&registry.name("1")).unwrap();
            ask.cancel.cancel();
            assert!(matches!(pull.join().unwrap(), Err(PullError::Cancelled)));
        });
        assert_eq!(["layers", "pins", "tmp"].map(|it| node.count(it)), [1, 1, 0]);
    });
}

#[test]
fn pulls_that_meet_share_the_work_but_not_their_logins_or_their_ends() {
    testkit::isolated(|| {
        let Some(registry) = Open::start(5000) else { return };
        let [base, shared, own] = ["base", "shared", "own"].map(|it| layer(&[(it, "")]));
        registry.push("1", &[&base, &shared]);
        registry.push("2", &[&base, &shared, &own]);
        let (gate, slow) = (Arc::new(OnceLock::new()), Digest::of(&shared));
        let (held, held_back) = (gate.clone(), slow.clone());
        let front = Server::start(move |request| {
            // puller:right
            if request.header("authorization") != Some("Basic cHVsbGVyOnJpZ2h0") {
                return Message::answer(401, &["WWW-Authenticate: Basic"], b"");
            }
            if request.head.contains(held_back.hex()) {
                held.wait();
            }
            request.send(REGISTRY)
        });
        let (node, one) = (Node::new(), name(&front, "1"));
        let right = |pin| Ask { password: Some("right"), ..Ask::pin(pin) };
        let downloads = |layer: &[u8]| front.requests(Digest::of(layer).hex()).len();

        thread::scope(|scope| {
            let (node, one, leader) = (&node, &one, right("leader"));
            let cancel = leader.cancel.clone();
            let leader = scope.spawn(move || node.ask(one, leader));
            wait_until("only the slow layer is left", || {
                downloads(&shared) == 1 && node.count("layers") == 1
            });
            let followers =
                ["a", "b", "c"].map(|pin| scope.spawn(move || node.ask(one, right(pin))));
            wait_until("they follow", || node.told("together with another task") == 3);
            assert_unfit(node.ask(one, Ask::password("wrong")), "refused the job's login");

            let cousin = scope.spawn(|| node.ask(&name(&front, "2"), right("cousin")));
            wait_until("the other image has its own layer", || node.count("layers") == 2);
            node.puller.store.collect(Duration::ZERO).unwrap();
            assert_eq!((downloads(&shared), node.count("layers")), (1, 2));

            cancel.cancel();
            assert!(matches!(leader.join().unwrap(), Err(PullError::Cancelled)));
            gate.set(()).unwrap();
            for pull in followers.into_iter().chain([cousin]) {
                pull.join().unwrap().unwrap();
            }
        });
        assert_eq!([downloads(&base), downloads(&shared), downloads(&own)], [1, 2, 1]);
        assert!(node.directory.join("v1/layers").join(slow.hex()).join("shared").exists());
    });
}

#[test]
fn a_full_disk_is_named_and_the_pull_succeeds_once_there_is_room() {
    testkit::isolated(|| {
        let Some(registry) = Open::start(5000) else { return };
        registry.push("1", &[&layer(&[("file", &large_text())])]);
        let disk = testkit::scratch().join("disk");
        fs::create_dir(&disk).unwrap();
        let mount = |options: &str| {
            let mut mount = Command::new("mount");
            mount.args(["-t", "tmpfs", "-o", options, "tmpfs"]).arg(&disk);
            assert!(mount.status().unwrap().success());
        };
        mount("size=64k");
        let node = Node::at(&disk, |_| ());

        assert_may_pass(node.pull(&registry.name("1")), "the disk is full");
        assert_eq!(["layers", "pins", "tmp"].map(|it| node.count(it)), [0; 3]);
        mount("remount,size=1m");
        assert_eq!(read(&node.pull(&registry.name("1")).unwrap(), "file"), large_text());
    });
}
