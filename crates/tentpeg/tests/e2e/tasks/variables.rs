//! Variables, tasks' identities and their sockets.

use std::collections::BTreeSet;
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};
use testkit::{isolated, marker, pids_with, wait_for, wait_for_ok};

use crate::harness::script::{IDLE, at_gate, open_gate};
use crate::harness::*;

const ROOT: &str = "5f0c6f0e-7d53-4c1a-9b57-0d6f3a2e8c11";
const SECRET: &str = "swordfish-4711";

/// Both command lines are held to the same words.
fn use_variables(cli: &CommandLine, under: &str) {
    let path = format!("{under}/db");
    cli.says(&format!("var put -out=table {path} user=me"), &["user = me", "Check Index"]);
    cli.exits_saying(1, &format!("var put {path} user=you"), &["Check-and-Set conflict"]);
    cli.says(&format!("var put -force -out=none {path} user=you"), &["Created variable"]);

    // What was read is written back under its own index, which holds only once.
    let file = format!("{under}.nv.hcl");
    write_file(&file, &cli.0.run(&["var", "get", "-out=hcl", &path]).succeeds());
    let from_input = CommandLine(cli.0.clone().stdin("from input"));
    from_input.says(&format!("var put -in=hcl @{file} note=-"), &["from input", "you"]);
    cli.exits_saying(1, &format!("var put -in=hcl @{file}"), &["Check-and-Set conflict"]);
    assert_eq!(cli.0.run(&["var", "get", "-item=user", &path]).succeeds(), "you");
    cli.says(&format!("var get -out=go-template -template={{{{.Path}}}}! {path}"), &["/db!"]);

    cli.says(&format!("var put -namespace=qa {under}/other a=b"), &[]);
    cli.says(&format!("var list -namespace=* -out=table {under}"), &["default", "qa", "/other"]);
    cli.says(
        &format!("var list -namespace=* -per-page=1 {under}"),
        &[&format!("qa.{under}/other")],
    );
    cli.says(&format!("var lock -ttl=10s {path} echo held"), &["held"]);
    cli.exits_saying(1, &format!("var purge -check-index=1 {path}"), &["Check-and-Set conflict"]);
    cli.says(&format!("var purge {path}"), &["Successfully purged"]);
    cli.exits_saying(1, &format!("var get {path}"), &["ariable not found"]);
}

#[test]
fn variables_are_kept_and_locked_from_either_command_line() {
    isolated(|| {
        let mut agent = Agent::server().start();
        let ours = CommandLine(agent.client(&Program::tentpeg()));
        ours.says("namespace apply qa", &[]);
        use_variables(&ours, "ours");
        if let Some(nomad) = Program::nomad() {
            use_variables(&CommandLine(agent.client(&nomad)), "nomads");
        }
        ours.exits_saying(1, "namespace delete qa", &["in use by a variable"]);
        ours.says("var init -out=json", &["spec.nv.json"]);
        ours.says("var put @spec.nv.json", &["path/to/variable", "value 2"]);

        let script = format!("echo held; {}; exit 7", at_gate("done"));
        let mut holder = ours.0.start(&["var", "lock", "-ttl=10m", "leader", &script]);
        holder.wait_for_output("held");
        agent.kill();
        agent.restart();
        ours.exits_saying(1, "var lock -early-return leader true", &["another holds"]);
        ours.exits_saying(1, "var put -force leader a=b", &["is locked"]);
        open_gate("done");
        let _ = holder.wait().exits_with(7);

        let index = agent.get("var/leader")["ModifyIndex"].take();
        std::thread::scope(|scope| {
            let blocked = scope.spawn(|| agent.get(&format!("var/leader?index={index}")));
            ours.says("var put another a=b", &[]);
            ours.says("var put -force leader a=c", &[]);
            assert_eq!(blocked.join().unwrap()["Items"], json!({"a": "c"}));
        });
    });
}

/// What a task printed after `name=`, each time.
fn printed(log: &str, name: &str) -> Vec<String> {
    let values = log.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    values.map(str::to_owned).collect()
}

/// Waits until a task has printed `count` different values.
fn wait_for_printed(
    root: &Program,
    (job, task): (&str, &str),
    name: &str,
    count: usize,
) -> Vec<String> {
    wait_for_ok(&format!("{task} prints {count} of {name}"), || {
        let log = root.run(&["alloc", "logs", "-job", job, task]).stdout;
        let values = printed(&log, name);
        if BTreeSet::from_iter(&values).len() >= count { Ok(values) } else { Err(log) }
    })
}

fn bearer(cli: &Program, address: &str, token: &str) -> CommandLine {
    CommandLine(cli.clone().env("NOMAD_ADDR", address).env("NOMAD_TOKEN", token))
}

/// Its first task has a name too long for a socket's address, and its second is in a container.
fn web(name: &str, marker: &str) -> Job {
    let script = format!(
        "trap 'echo brief=$(cat secrets/nomad_brief.jwt)' HUP; echo socket=$NOMAD_UNIX_ADDR; \
         echo token=$NOMAD_TOKEN; {IDLE}"
    );
    let named = |name: &str, ttl: u64, mode: &str| -> Value {
        json!({"Name": name, "Audience": ["a"], "TTL": ttl * SECOND, "File": true, "ChangeMode": mode})
    };
    let mut brief = named("brief", 4, "signal");
    brief["ChangeSignal"] = "SIGHUP".into();
    let identities = json!([brief, named("lasting", 3600, "restart")]);
    let first = Task::shell(&script).named(name);
    let first = first.with(json!({"Identity": {"Env": true}, "Identities": identities}));
    let script = format!("echo token=$(cat /secrets/nomad_token); exec sleep 86400 {marker}");
    let second = Task::exec(&script).with(json!({"Identity": {"File": true}}));
    Job::service("web", first).task(second).with_group(json!({"Update": {"MaxParallel": 0}}))
}

#[test]
fn a_task_reaches_the_api_as_itself_through_an_agents_restart() {
    isolated(|| {
        let config = "log_level = \"debug\"\nacl { enabled = true }";
        let server = Agent::server().config(config).spawn();
        wait_for_ok("the server answers", || server.try_get("status/leader"));
        server.put("acl/bootstrap", &json!({ "BootstrapSecret": ROOT }));
        let mut node = Agent::client_of(&server).config(config).spawn();
        let (tentpeg, name, marker) = (Program::tentpeg(), "long".repeat(25), marker());
        let root = bearer(&tentpeg, &server.address(), ROOT);
        for path in ["nomad/jobs/web/group", "kv/shared"] {
            root.says(&format!("var put {path} value={SECRET}"), &[]);
        }
        write_file("web.json", &json!({"Job": web(&name, &marker).0}).to_string());
        root.says("job run -detach -json web.json", &[]);
        let told = |task, what, count| wait_for_printed(&root.0, ("web", task), what, count);
        let [socket, token] = ["socket", "token"].map(|what| told(&name, what, 1).remove(0));
        let pid = wait_for("the container runs", || pids_with(&marker).pop());
        let inner_socket = format!("/proc/{pid}/root/secrets/api.sock");
        let inner_token = told("main", "token", 1).remove(0);

        let task = bearer(&tentpeg, &socket, &token);
        let contained = bearer(&tentpeg, &format!("unix://{inner_socket}"), &inner_token);
        task.says("var get nomad/jobs/web/group", &[SECRET]);
        for refused in ["var get kv/shared", "var put -force nomad/jobs a=b", "job status"] {
            task.exits_saying(1, refused, &["Permission denied"]);
        }
        bearer(&tentpeg, &socket, "").exits_saying(1, "var list", &["Unauthorized"]);
        let keys = HTTP.get(format!("{}/.well-known/jwks.json", node.address()));
        assert_eq!(keys.send().unwrap().json::<Value>().unwrap()["keys"][0]["alg"], "EdDSA");

        let cli = Program::nomad().unwrap_or(tentpeg.clone());
        let rules =
            r#"namespace "default" { variables { path "kv/*" { capabilities = ["read"] } } }"#;
        write_file("kv.hcl", rules);
        let attach =
            "acl policy apply -namespace=default -job=web -group=group -task=main kv kv.hcl";
        root.says(attach, &[]);
        bearer(&cli, &server.address(), ROOT).says("acl policy info kv", &["Task = main"]);
        contained.says("var get kv/shared", &[SECRET]);
        task.exits_saying(1, "var get kv/shared", &["Permission denied"]);

        node.kill();
        let renewals = BTreeSet::from_iter(told(&name, "brief", 0)).len();
        node.respawn();
        let brief = told(&name, "brief", renewals + 2).remove(0);
        for path in [socket.trim_start_matches("unix://"), &inner_socket] {
            wait_for("the socket is back", || UnixStream::connect(path).ok());
        }
        bearer(&cli, &socket, &token).says("var get nomad/jobs/web/group", &[SECRET]);
        contained.says("acl policy self", &["kv"]);
        assert_eq!(told(&name, "token", 1), [&*token], "it was not restarted");
        wait_for("the first brief token expires", || {
            let answer = bearer(&tentpeg, &socket, &brief).0.run(&["var", "list"]);
            answer.stderr.contains("expired").then_some(())
        });

        root.says("operator snapshot save state.snap", &[]);
        let dirs = [&server, &node].map(|agent| agent.data_dir.to_str().unwrap());
        let places = [dirs[0], dirs[1], "/run/tentpeg", "state.snap"];
        let search = ["-rlsF", "-Dskip", "--exclude-dir=logs", "-e", SECRET, "-e", &token];
        assert_eq!(Program::new("grep").run(&[&search[..], &places].concat()).stdout, "");
        for log in [&server, &node].map(|agent| agent.process.output()) {
            assert!(!log.contains(SECRET) && !log.contains(&token), "{log}");
        }

        root.says("job stop -detach web", &[]);
        wait_for("the token ends with its allocation", || {
            let answer = bearer(&tentpeg, &server.address(), &token).0.run(&["var", "list"]);
            answer.stderr.contains("Permission denied").then_some(())
        });
    });
}

#[test]
fn with_acls_off_a_socket_still_needs_a_token_and_a_renewal_can_restart_its_task() {
    isolated(|| {
        let agent = Agent::both().start();
        let script = "echo socket=$NOMAD_UNIX_ADDR; echo token=$NOMAD_TOKEN; \
                      echo brief=$NOMAD_TOKEN_brief; exec sleep 86400";
        let brief =
            json!({"Name": "brief", "TTL": 4 * SECOND, "Env": true, "ChangeMode": "restart"});
        let task = Task::shell(script).with(json!({"Identity": {"Env": true}}));
        agent.submit(&Job::batch("steady", task.clone()));
        agent.submit(&Job::batch("renewed", task.with(json!({"Identities": [brief]}))));
        let tentpeg = agent.client(&Program::tentpeg());
        let told = |job, what, count| wait_for_printed(&tentpeg, (job, "main"), what, count);
        let [socket, token] = ["socket", "token"].map(|what| told("steady", what, 1).remove(0));

        bearer(&tentpeg, &socket, &token).says("job status", &["renewed"]);
        bearer(&tentpeg, &socket, "").exits_saying(1, "job status", &["Unauthorized"]);
        bearer(&tentpeg, &socket, ROOT).exits_saying(1, "job status", &["Permission denied"]);
        told("renewed", "brief", 2);
    });
}
