//! The volume commands, used as a person or a script uses them, on the built-in plugins.

use std::io::Write;
use std::process::{Command, Output};

use testkit::{isolated, scratch, wait_for_ok};

use crate::harness::*;

const VOLUME: &str = include_str!("../../../../../examples/diary.volume.hcl");
const JOB: &str = include_str!("../../../../../examples/diary.nomad.hcl");

/// Runs a command line whose arguments hold no spaces. Runs of spaces in its output become one.
#[track_caller]
fn type_in(agent: &Agent, line: &str, code: i32) -> String {
    let output = agent.type_in(line, code);
    output.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn wait_for_line(agent: &Agent, line: &str, holds: impl Fn(&str) -> bool) -> String {
    wait_for_ok(&format!("{line} prints what is wanted"), || {
        let output = type_in(agent, line, 0);
        if holds(&output) { Ok(output) } else { Err(output) }
    })
}

/// Creates the example's volume under another ID, with more keys.
#[track_caller]
fn create(agent: &Agent, id: &str, more: &str) {
    let text = VOLUME.replace("\"diary\"", &format!("{id:?}")) + more;
    let cli = agent.client(&Program::tentpeg()).stdin(&text);
    assert_has(&cli.run(&["volume", "create", "-"]).succeeds(), &format!("with ID {id}\n"));
}

/// Runs the example's job on a volume, and returns its allocation and all that the diary says.
#[track_caller]
fn write_in_diary(agent: &Agent, volume: &str) -> (String, String) {
    write_file("job.hcl", &JOB.replace("= \"diary\"", &format!("= {volume:?}")));
    type_in(agent, "job run -detach job.hcl", 0);
    let alloc = agent.wait_for_alloc("diary", "running");
    let diary = agent.wait_for_stdout(&alloc, "write", &alloc[..8]);
    (alloc, diary)
}

#[track_caller]
fn stop_and_release(agent: &Agent, volume: &str) {
    type_in(agent, "job stop -detach diary", 0);
    let sections = ["Claims", "Attachments"];
    let is_free = |page: &str| !sections.iter().any(|section| page.contains(section));
    wait_for_line(agent, &format!("volume status {volume}"), is_free);
}

#[test]
fn the_example_keeps_its_data_from_job_to_job_and_in_a_snapshot() {
    isolated(|| {
        let agent = Agent::both().start();
        create(&agent, "pages", "");
        let (first, _) = write_in_diary(&agent, "pages");
        let (short, node) = (&first[..8], &agent.node_id()[..8]);
        let claim = format!("{short} diary.author[0] {node} agent-4646 write mounted");
        let page = wait_for_line(&agent, "volume status pag", |page| page.contains(&claim));
        assert_has(&page, "Capacity = 64 MiB");
        assert_has(&type_in(&agent, "status pag", 0), &claim);
        assert_has(&type_in(&agent, "why pag", 0), short);
        assert_has(&type_in(&agent, "node status -self", 0), "CSI Volumes = pages\n");
        assert_has(&type_in(&agent, &format!("alloc status {short}"), 0), "Read Only\npages false");
        assert_has(&type_in(&agent, "volume delete pages", 1), short);
        assert_has(&type_in(&agent, &format!("volume detach pages {node}"), 1), short);

        let ids = "-t {{range.}}{{.ID}}{{end}}";
        let snapshot = type_in(&agent, &format!("volume snapshot create {ids} pag monday"), 0);
        let snapshot = snapshot.trim();
        assert_has(
            &type_in(&agent, "volume snapshot list -plugin loc", 0),
            &format!("\n{snapshot} "),
        );
        stop_and_release(&agent, "pages");
        let (second, diary) = write_in_diary(&agent, "pages");
        assert_has(&diary, short);
        stop_and_release(&agent, "pages");
        type_in(&agent, "volume delete pages", 0);

        create(&agent, "restored", &format!("snapshot_id = {snapshot:?}"));
        let (_, diary) = write_in_diary(&agent, "restored");
        assert!(diary.contains(short) && !diary.contains(&second[..8]), "{diary}");
        stop_and_release(&agent, "restored");
        type_in(&agent, &format!("volume snapshot delete local {snapshot}"), 0);
        assert_eq!(type_in(&agent, "volume snapshot list -plugin local", 0), "No snapshots\n");
    });
}

#[test]
fn what_init_writes_works_as_it_is() {
    isolated(|| {
        let agent = Agent::both().start();
        type_in(&agent, "volume init", 0);
        assert_has(&type_in(&agent, "volume init -type host", 1), "volume.hcl already exists");
        assert_has(&type_in(&agent, "volume create volume.hcl", 0), "with ID data");
        type_in(&agent, "volume init -type host -json", 0);
        assert_has(&type_in(&agent, "volume create volume.json", 0), "Volume \"data\" ready");

        let plugins = type_in(&agent, "volume status -t {{range.}}{{.PluginID}},{{end}}", 0);
        assert_eq!(plugins, "mkdir,local,\n");
        assert_has(&type_in(&agent, "plugin status -verbose loc", 0), "CREATE_DELETE_SNAPSHOT");
        assert_has(&type_in(&agent, "why local", 0), "1 of 1 nodes are healthy");
        let operations = type_in(&agent, "storage operation list", 0);
        let created = operations.lines().find(|line| line.contains(" create data ")).unwrap();
        let operation = type_in(&agent, &format!("storage operation status {}", &created[..8]), 0);
        assert_has(&operation, "Status = finished");

        let id = type_in(&agent, "volume status -type host -t {{range.}}{{.ID}}{{end}}", 0);
        let (id, short) = (id.trim(), &id[..8]);
        assert_has(&type_in(&agent, &format!("volume create -id {short} volume.json"), 0), id);
        assert_has(&type_in(&agent, &format!("status {short}"), 0), "State = ready");
        let path = type_in(&agent, &format!("volume status -t {{{{.HostPath}}}} {short}"), 0);
        let path = scratch().join(path.trim());
        assert_has(&type_in(&agent, &format!("volume delete {id}"), 1), "data default host");
        type_in(&agent, &format!("volume delete -type host {short}"), 1);
        assert!(path.is_dir());
        type_in(&agent, &format!("volume delete -type host {id}"), 0);
        assert!(!path.exists());
    });
}

#[test]
fn no_volume_is_removed_by_a_prefix_and_no_secret_is_shown() {
    isolated(|| {
        let agent = Agent::both().start();
        create(&agent, "db", "secrets { password = \"swordfish\" }");
        create(&agent, "db/old?", "");
        let page = type_in(&agent, "volume status -json db", 0);
        assert!(page.contains("\"ID\": \"db\"") && !page.contains("swordfish"), "{page}");
        assert!(!type_in(&agent, "volume delete -secret swordfish db", 1).contains("swordfish"));
        assert_has(&type_in(&agent, "volume snapshot create d", 1), "matched multiple volumes");

        type_in(&agent, "volume delete -secret password=swordfish db", 0);
        for command in ["delete", "deregister"] {
            assert_has(&type_in(&agent, &format!("volume {command} db"), 1), "\ndb/old? ");
        }
        let external = type_in(&agent, "volume status -t {{.ExternalID}} db", 0);
        let external = external.trim();
        type_in(&agent, "volume deregister db/old?", 0);
        let list = type_in(&agent, "volume status -type csi -verbose", 0);
        assert_has(&list, "No CSI volumes");
        assert_has(&list, &format!("\n{external} 64 MiB"));

        write_file("found.hcl", &format!("{VOLUME}external_id = {external:?}"));
        type_in(&agent, "volume register found.hcl", 0);
        write_in_diary(&agent, "diary");
        stop_and_release(&agent, "diary");
    });
}

/// Runs `node fence` with a terminal for its input, on which `answer` has been typed.
fn fence_on_a_terminal(node: &str, answer: &str) -> String {
    let (mut keyboard, terminal) = exec::open_terminal();
    writeln!(keyboard, "{answer}").unwrap();
    let mut command = Command::new(BINARY);
    let Output { stdout, stderr, .. } =
        command.env_clear().args(["node", "fence", node]).stdin(terminal).output().unwrap();
    String::from_utf8([stderr, stdout].concat()).unwrap()
}

#[test]
fn a_silent_nodes_claim_says_what_it_waits_for_until_the_node_is_fenced() {
    isolated(|| {
        let server = Agent::server().config(QUICK_HEARTBEATS).start();
        let mut node = Agent::client_of(&server).start();
        let id = node.node_id();
        create(&server, "pages", "");
        let (alloc, _) = write_in_diary(&server, "pages");
        assert_has(&type_in(&server, &format!("node fence {id}"), 1), "down");

        node.kill();
        server.wait_for_node(&id, "down");
        type_in(&server, "job stop -purge -detach diary", 0);
        let is_held = |page: &str| {
            page.lines().any(|line| line.starts_with(&alloc[..8]) && line.contains("fence"))
        };
        wait_for_line(&server, "volume status pages", is_held);

        let declined = fence_on_a_terminal(&id[..8], "n");
        for words in ["corrupted", "\npages ", "Cancelling"] {
            assert_has(&declined, words);
        }
        assert!(is_held(&type_in(&server, "volume status pages", 0)));
        assert_has(&fence_on_a_terminal(&id[..8], "y"), "is fenced");
        wait_for_line(&server, "volume status pages", |page| !page.contains("Claims"));
        node.clean_up().succeeds();
    });
}
