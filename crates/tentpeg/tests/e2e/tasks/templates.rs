//! Templates: their files, what their changes do to tasks, and the memory that holds `secrets/`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};
use testimage::{Image, Registry};
use testkit::{isolated, scratch};

use crate::harness::script::IDLE;
use crate::harness::*;

const AT_ONCE: &str = r#"client { template { wait { min = "0s", max = "0s" } } }"#;

fn set(agent: &Agent, name: &str, value: &str) {
    agent.put(&format!("var/{name}"), &json!({ "Items": { "it": value } }));
}

fn value_of(name: &str) -> String {
    format!(r#"{{{{ with nomadVar "{name}" }}}}{{{{ .it }}}}{{{{ end }}}}"#)
}

fn template(destination: &str, text: &str, more: Value) -> Value {
    let mut block = json!({ "DestPath": destination, "EmbeddedTmpl": text, "Splay": 0 });
    merge(&mut block, more);
    block
}

#[test]
fn each_change_acts_once_whichever_agent_is_restarted() {
    isolated(|| {
        let mut server = Agent::server().start();
        let mut node = Agent::client_of(&server).config(AT_ONCE).start();
        let script = format!(
            "trap 'echo \"signal $(cat secrets/signal)\" >> {diary}' HUP
             echo \"start $0 $WORD $(cat local/once) $(stat -f -c %T secrets/)\" >> {diary}; {IDLE}",
            diary = scratch().join("diary").display(),
        );
        let reload = json!({ "Command": "/bin/sh", "Args": ["-c", diary::note("script $(cat ../alloc/script) $0"), "${WORD}"] });
        let task = Task::command("/bin/sh", &["-c", &script, "${WORD}"]).with(json!({
            "Env": { "WORD": "overridden" },
            "Templates": [
                // Its text is new at each rendering.
                template(
                    "${NOMAD_SECRETS_DIR}/env",
                    &format!("WORD={}\nAT={{{{ timestamp \"15:04:05.000000000\" }}}}", value_of("word")),
                    json!({ "Envvars": true }),
                ),
                template("secrets/signal", &value_of("signal"), json!({ "ChangeMode": "signal" })),
                template(
                    "../alloc/script",
                    &value_of("script"),
                    json!({ "ChangeMode": "script", "ChangeScript": reload }),
                ),
                template("local/once", &value_of("word"), json!({ "Once": true })),
                template(
                    "local/deep/quiet",
                    r#"[[ with nomadVar "signal" ]][[ .it ]][[ end ]] [[ env "node.datacenter" ]]"#,
                    json!({ "ChangeMode": "noop", "LeftDelim": "[[", "RightDelim": "]]", "Perms": "640", "Uid": 7, "Gid": 8 }),
                ),
            ],
        }));
        ["signal", "script"].into_iter().for_each(|name| set(&server, name, "1"));
        server.submit(&Job::service("app", task));
        let alloc = server.wait_for_alloc("app", "pending");
        server.wait_for_why(
            &alloc,
            &["${NOMAD_SECRETS_DIR}/env\" waits", "\"word\"", "does not exist"],
        );
        set(&server, "word", "one");
        assert_eq!(diary::take(1), ["start one one one tmpfs"]);
        server.wait_until_adopted(&alloc);

        set(&server, "signal", "2");
        server.wait_for_event(&alloc, "main", "Signaling");
        assert_eq!(diary::take(1), ["signal 2"]);
        let quiet = node.data_dir.join(format!("alloc/{alloc}/main/local/deep/quiet"));
        let file = quiet.metadata().unwrap();
        assert_eq!((file.mode() & 0o777, file.uid(), file.gid()), (0o640, 7, 8));
        assert_eq!(fs::read_to_string(quiet).unwrap(), "2 dc1");

        // Only the change that was made meanwhile comes of these restarts.
        node.kill();
        server.kill();
        server.restart();
        set(&server, "script", "2");
        node.restart();
        server.wait_for_message(&alloc, "Ran the change script");
        assert_eq!(diary::take(1), ["script 2 one"]);
        server.wait_until_adopted(&alloc);

        server
            .request(reqwest::Method::DELETE, "var/signal")
            .send()
            .unwrap()
            .error_for_status()
            .unwrap();
        server.wait_for_message(&alloc, "\"secrets/signal\" keeps its last text");
        set(&server, "word", "two");
        assert_eq!(diary::take(1), ["start two two one tmpfs"]);
        let restarted = server.wait_for_task(&alloc, "main", |it| it["Restarts"] == 1);
        assert!(Events::of(&restarted).message("Restart Signaled").starts_with("Template with"));

        node.terminate();
        node.clean_up().succeeds();
        assert!(!std::path::Path::new("/run/tentpeg-secrets").exists());
    });
}

#[test]
fn a_container_sees_its_changes_and_nothing_leads_out_of_a_tasks_directory() {
    isolated(|| {
        let Some(image) = testkit::program("runc").and_then(|_| Image::busybox()) else { return };
        let Some(registry) = Registry::start() else { return };
        let mut agent = Agent::both().registry(&registry).config(AT_ONCE).start();
        set(&agent, "word", "one");
        let signalled = || json!({ "ChangeMode": "signal" });
        let script = format!(
            "show() {{ echo $(cat /etc/app.conf /etc/key /secrets/key); }}; trap show HUP
             echo $(grep ' /secrets ' /proc/mounts | cut -d' ' -f3) $(df -k /secrets | awk 'END {{ print $2 }}')
             show; {IDLE}"
        );
        let env = format!("IMAGE={}", registry.push(&image, "app:1"));
        let task = Task::docker("${IMAGE}", &script).with(json!({
            "Config": { "network_mode": "host", "volumes": ["local/app.conf:/etc/app.conf", "secrets/bound:/etc/key"] },
            "Resources": { "SecretsMB": 2 },
            "Templates": [
                template("local/env", &env, json!({ "Envvars": true })),
                template("${NOMAD_TASK_DIR}/app.conf", &value_of("word"), signalled()),
                template("secrets/bound", &value_of("word"), signalled()),
                template("${NOMAD_SECRETS_DIR}/key", &value_of("word"), signalled()),
            ],
        }));
        let mounts = testkit::mounts().len();
        agent.submit(&Job::service("app", task));
        let alloc = agent.wait_for_alloc("app", "running");
        agent.wait_for_stdout(&alloc, "main", "tmpfs 2048\noneoneone\n");
        agent.kill();
        agent.restart();
        set(&agent, "word", "two");
        agent.wait_for_stdout(&alloc, "main", "oneoneone\ntwotwotwo\n");
        assert_eq!(agent.cli(&["alloc", "exec", &alloc, "cat", "/secrets/key"]).succeeds(), "two");
        let on_disk = agent.data_dir.join(format!("alloc/{alloc}/main/secrets"));
        assert_eq!((on_disk.read_dir().unwrap().count(), testkit::mounts().len()), (0, mounts));

        let outside = write_file("outside/key", "kept");
        let plant = format!("ln -s {} ../alloc/away", outside.parent().unwrap().display());
        let planter =
            Task::shell(&plant).named("plant").with(json!({ "Lifecycle": { "Hook": "prestart" } }));
        let sized = json!({ "SecretsMB": 1 });
        for (id, destination, text, words) in [
            ("write", "../alloc/away/key", "x", "leads out of the task's directory"),
            ("read", "local/a", r#"{{ file "../alloc/away/key" }}"#, "permission denied"),
            (
                "large",
                "secrets/a",
                r#"{{ range loop 20000 }}{{ printf "%99d" . }}{{ end }}"#,
                "no room",
            ),
            ("syntax", "local/a", "{{ nope }}", "line 1, column 4"),
        ] {
            let fields = json!({ "Resources": sized, "Templates": [template(destination, text, json!({}))] });
            agent.submit(
                &Job::batch(id, Task::shell("true").with(fields))
                    .task(planter.clone())
                    .no_retries(),
            );
            agent.wait_for_message(&agent.wait_for_alloc(id, "failed"), words);
        }
        assert_eq!(fs::read_to_string(outside).unwrap(), "kept");

        let filling = Task::shell("cat secrets/a; head -c 2000000 /dev/zero 2>&1 > secrets/b");
        let fields = json!({ "User": "nobody", "Resources": sized, "Templates": [template("secrets/a", "x ", json!({}))] });
        agent.submit(&Job::batch("filling", filling.with(fields)).no_retries());
        let printed =
            agent.wait_for_stdout(&agent.wait_for_alloc("filling", "failed"), "main", "No space");
        assert!(printed.starts_with("x "), "{printed}");
    });
}

#[test]
fn secrets_that_were_removed_from_memory_do_not_move_to_the_disk() {
    isolated(|| {
        let mut agent = Agent::both().config(AT_ONCE).start();
        set(&agent, "word", "one");
        let script = diary::note("$(cat secrets/key) $(stat -f -c %T secrets/)");
        let key = template("secrets/key", &value_of("word"), json!({ "ChangeMode": "noop" }));
        let task = Task::shell(&format!("{script}; {IDLE}"))
            .with(json!({ "Resources": { "SecretsMB": 1 }, "Templates": [key] }));
        agent.submit(&Job::service("app", task));
        assert_eq!(diary::take(1), ["one tmpfs"]);
        let alloc = agent.wait_for_alloc("app", "running");

        agent.kill();
        let vault = fs::read_dir("/run/tentpeg-secrets").unwrap().next().unwrap().unwrap();
        fs::remove_dir_all(vault.path().join(&alloc)).unwrap();
        agent.restart();
        set(&agent, "word", "two");
        agent.wait_for_message(&alloc, "keeps its last text: secrets/ is not in memory");
        let on_disk = agent.data_dir.join(format!("alloc/{alloc}/main/secrets"));
        assert_eq!(on_disk.read_dir().unwrap().count(), 0);
        agent.cli(&["alloc", "restart", &alloc]).succeeds();
        assert_eq!(diary::take(1), ["two tmpfs"]);
    });
}

#[test]
fn a_task_that_lists_its_own_service_does_not_restart_for_its_own_restart() {
    isolated(|| {
        let agent = Agent::both().config(AT_ONCE).start();
        set(&agent, "word", "one");
        let services =
            "{{ range nomadServices }}{{ .Tags }}{{ len (nomadService .Name) }}{{ end }}";
        let text = format!("{}:{services}:{{{{ len nodes }}}}", value_of("word"));
        let task =
            Task::shell(&format!("{}; {IDLE}", diary::note("$(cat local/peers)"))).with(json!({
                "Services": [{ "Name": "peer", "Provider": "nomad", "Tags": ["a"] }],
                "Templates": [template("local/peers", &text, json!({}))],
            }));
        agent.submit(&Job::service("app", task));
        // Its first start, from before it was listed, may be cut short before it writes.
        testkit::wait_until("it starts with itself in its file", || {
            diary::lines().last().is_some_and(|line| line == "one:[a]1:1")
        });
        assert!(diary::take(1).len() <= 2);
        set(&agent, "word", "two");
        assert_eq!(diary::take(1), ["two:[a]1:1"]);

        let _other = Agent::client_of(&agent).start();
        assert_eq!(diary::take(1), ["two:[a]1:2"]);
    });
}

const QUORUM: &str = r#"
job "db" {
  update {
    min_healthy_time = "1s"
  }
  group "group" {
    count = 3
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["local/run"]
      }
      resources {
        cpu    = 10
        memory = 32
      }
      restart {
        attempts = 1
        delay    = "10m"
      }
      template {
        destination = "local/run"
        splay       = "10ms"
        data        = <<-EOF
          {{ with nomadVar "word" }}WORD={{ .it }}{{ end }}
          trap 'echo "down $NOMAD_ALLOC_INDEX" >> DIARY; exit' INT TERM
          echo "up $WORD $NOMAD_ALLOC_INDEX" >> DIARY
          while [ $WORD != fatal ]; do sleep 86400 & wait; done
        EOF
      }
    }
  }
}
"#;

#[test]
fn restarts_roll_through_a_group_and_halt_at_an_instance_that_stays_down() {
    isolated(|| {
        let mut agent = Agent::both().config(AT_ONCE).start();
        set(&agent, "word", "one");
        write_file("db.nomad", &QUORUM.replace("DIARY", scratch().join("diary").to_str().unwrap()));
        let cli = agent.client(&Program::nomad().unwrap_or_else(Program::tentpeg));
        cli.run(&["job", "run", "-detach", "db.nomad"]).succeeds();
        diary::take(3);
        testkit::wait_until("it is deployed", || {
            agent.get("job/db/deployment")["Status"] == "successful"
        });

        set(&agent, "word", "two");
        diary::wait_for_lines(2);
        agent.kill();
        agent.restart();
        let lines = diary::take(6);
        for pair in lines.chunks(2) {
            assert_eq!(pair[0].replace("down", "up two"), pair[1], "{lines:?}");
        }
        let allocs = agent.wait_for_allocs("db", "running", 3);
        allocs.iter().for_each(|alloc| agent.wait_until_adopted(alloc));

        set(&agent, "word", "fatal");
        let why = [
            "waiting out its restart delay",
            "waits for a turn (max_parallel is 1)",
            "has its turn",
        ];
        agent.wait_for_why("db", &why);
        assert_eq!(diary::lines().len(), 2);
    });
}
