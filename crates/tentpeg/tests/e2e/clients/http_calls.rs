//! Routes that an allocation's own node must answer, asked of every kind of agent.

use std::io::Read;

use reqwest::Method;
use serde_json::{Value, json};
use testkit::{isolated, marker, pids_with, wait_until};

use crate::harness::exec::{connect, converse};
use crate::harness::*;

const SCRIPT: &str = "
    cd $NOMAD_TASK_DIR
    echo '<script>0123456789' > page.html
    echo hunter2 > ../secrets/key
    ln -s ../secrets/key secret
    ln -s \"$OUTSIDE\" outside
    trap 'echo signalled' USR1
    echo ready
    while :; do sleep 86400 & wait; done";

fn run_task(agent: &Agent) -> String {
    let outside = write_file("outside", "hunter2");
    let task = Task::shell(SCRIPT).with(json!({ "Env": { "OUTSIDE": outside } }));
    agent.submit(&Job::service("files", task));
    let alloc = agent.wait_for_alloc("files", "running");
    agent.wait_for_stdout(&alloc, "main", "ready");
    alloc
}

fn assert_answers_for(agent: &Agent, alloc: &str) {
    assert!(agent.wait_for_stdout(alloc, "main", "ready").starts_with("ready\n"));
    let page = format!("{alloc}?path=main/local/page.html");
    assert_eq!(agent.get_text(&format!("client/fs/readat/{page}&offset=9&limit=3")), "123");
    assert_eq!(agent.get(&format!("client/fs/stat/{page}"))["Size"], 19);
    let tail = agent.get(&format!("client/fs/stream/{page}&follow=false&origin=end&offset=3"));
    assert_eq!((&tail["Data"], &tail["Offset"]), (&json!("ODkK"), &json!(19)));
    let listing = agent.get(&format!("client/fs/ls/{alloc}"));
    assert!(listing.as_array().unwrap().iter().any(|file| file["Name"] == "alloc"), "{listing}");
    let stats = agent.get(&format!("client/allocation/{alloc}/stats"));
    assert!(stats["Tasks"]["main"]["ResourceUsage"].is_object(), "{stats}");

    let query = [("task", "main"), ("command", r#"["sh", "-c", "cat; exit 3"]"#)];
    let socket = connect(agent, alloc, &query, &agent.address()).unwrap();
    let input = [json!({ "stdin": { "data": "aGk=" } }), json!({ "stdin": { "close": true } })];
    let answers = converse(socket, &input);
    assert!(answers.contains(&json!({ "stdout": { "data": "aGk=" } })), "{answers:?}");
    let end = [json!({ "exited": true, "result": { "exit_code": 3 } }), json!("")];
    assert!(answers.ends_with(&end), "{answers:?}");
}

#[test]
fn every_agent_answers_for_any_allocation() {
    isolated(|| {
        let server = Agent::server().start();
        let owner = Agent::client_of(&server).start();
        let alloc = run_task(&owner);
        let other = Agent::client_of(&server).port(6646).start();
        let node =
            server.get(&format!("allocation/{alloc}"))["NodeID"].as_str().unwrap().to_owned();

        for (turn, agent) in [&owner, &server, &other].into_iter().enumerate() {
            assert_answers_for(agent, &alloc);
            let stats = agent.get(&format!("client/stats?node_id={node}"));
            assert!(stats["Memory"]["Total"].as_u64() > Some(0));
            agent.put(&format!("client/allocation/{alloc}/signal"), &json!({ "Signal": "usr1" }));
            agent.wait_for_stdout(&alloc, "main", &"signalled\n".repeat(turn + 1));
        }
        other.put(&format!("client/allocation/{alloc}/restart"), &json!({}));
        other.wait_for_stdout(&alloc, "main", "signalled\nready\n");
    });
}

#[test]
fn a_node_answers_for_its_own_allocations_with_no_server() {
    isolated(|| {
        let mut server = Agent::server().start();
        let owner = Agent::client_of(&server).start();
        let alloc = run_task(&owner);
        assert_eq!(owner.get("agent/health"), json!({ "client": { "ok": true, "message": "ok" } }));

        server.kill();
        wait_until("the node misses its server", || owner.try_get("agent/health").is_err());
        assert_answers_for(&owner, &alloc);
        assert_eq!(owner.get("agent/self")["config"]["NodeName"], "agent-5646");
        assert_refused(owner.request(Method::GET, "jobs"), 503, "server");
    });
}

#[test]
fn files_outside_the_allocation_or_in_secrets_cannot_be_read() {
    isolated(|| {
        let agent = Agent::both().start();
        let alloc = run_task(&agent);
        let get = |route: &str, path: &str| {
            let route = format!("client/fs/{route}/{alloc}");
            agent.request(Method::GET, &route).query(&[("path", path)])
        };
        for route in ["cat", "readat", "stream"] {
            for path in ["main/secrets/key", "main/local/secret", "main/local/outside"] {
                assert_refused(get(route, path), 403, path);
            }
            assert_refused(get(route, "../../../../outside"), 403, "outside");
            assert_refused(get(route, "main/absent"), 404, "main/absent");
        }
        assert_refused(get("ls", "main/secrets"), 403, "secrets");
        assert_refused(get("ls", ".."), 403, "..");

        let page = get("cat", "main/local/page.html").send().unwrap();
        assert_eq!(page.headers()["content-type"], "text/plain; charset=utf-8");
        assert_eq!(page.headers()["x-content-type-options"], "nosniff");
        assert_eq!(page.text().unwrap(), "<script>0123456789\n");
    });
}

#[test]
fn a_followed_log_has_heartbeats_and_breaks_if_its_node_is_lost() {
    isolated(|| {
        let server = Agent::server().start();
        let mut owner = Agent::client_of(&server).start();
        let alloc = run_task(&server);
        let follow = |task: &str| {
            let path = format!("client/fs/logs/{alloc}?task={task}&type=stdout&follow=true");
            server.request(Method::GET, &path)
        };
        assert_refused(follow("absent"), 400, "absent");

        let mut response = follow("main").send().unwrap();
        let frames = serde_json::Deserializer::from_reader(&mut response).into_iter::<Value>();
        let mut frames = frames.map(Result::unwrap).skip_while(|frame| *frame == json!({}));
        assert_eq!(frames.next().unwrap()["Data"], "cmVhZHkK");
        assert_eq!(frames.next().unwrap(), json!({}));

        owner.kill();
        assert!(response.read_to_end(&mut Vec::new()).is_err());
    });
}

#[test]
fn exec_checks_its_origin_and_handshake_and_ends_with_its_client() {
    isolated(|| {
        let agent = Agent::both().start();
        let (alloc, own) = (run_task(&agent), agent.address());
        let open = |task, command: &str, handshake, origin: &str| {
            let query = [("task", task), ("command", command), ("ws_handshake", handshake)];
            connect(&agent, &alloc, &query, origin)
        };
        let succeed = r#"["true"]"#;
        assert_eq!(open("main", succeed, "false", "http://page.example").err(), Some(403));
        assert_eq!(open("main", "true", "false", &own).err(), Some(400));

        let after = |task, first| converse(open(task, succeed, "true", &own).unwrap(), &[first]);
        let handshake = json!({ "version": 1, "auth_token": "" });
        assert!(after("main", handshake.clone()).iter().any(|frame| frame["exited"] == true));
        assert!(after("absent", handshake)[0].as_str().unwrap().contains("absent"));
        assert!(after("main", json!({}))[0].as_str().unwrap().contains("ws_handshake"));

        let marker = marker();
        let sleeper = json!(["sleep", "86400", marker]).to_string();
        let socket = open("main", &sleeper, "false", &own).unwrap();
        wait_until("the command runs", || pids_with(&marker).len() == 1);
        drop(socket);
        wait_until("the command has gone", || pids_with(&marker).is_empty());
    });
}

#[test]
fn exec_gives_a_terminal_of_the_size_asked_for() {
    isolated(|| {
        let agent = Agent::both().start();
        let alloc = run_task(&agent);
        let command =
            json!(["sh", "-c", r#"read line; test "$(stty size)" = "31 97""#]).to_string();
        let query = [("task", "main"), ("tty", "true"), ("command", &command)];
        let socket = connect(&agent, &alloc, &query, &agent.address()).unwrap();
        let size = json!({ "tty_size": { "height": 31, "width": 97 } });
        let answers = converse(socket, &[size, json!({ "stdin": { "data": "Cg==" } })]);
        let success = json!({ "exited": true, "result": { "exit_code": 0 } });
        assert!(answers.contains(&success), "{answers:?}");
    });
}
