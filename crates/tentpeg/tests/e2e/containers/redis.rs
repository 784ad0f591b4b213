//! A real Redis, from an image, on a pool volume and behind a mapped port.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::json;
use testimage::{Image, Registry, add_program};
use testkit::{isolated, wait_for, wait_for_ok};

use crate::harness::*;

const JOB: &str = include_str!("../../../../../examples/redis.nomad.hcl");

fn redis_image() -> Option<Image> {
    let redis = testkit::program("redis-server")?;
    let image = Image::busybox()?.layer(|root| add_program(root, &redis, "bin/redis-server"));
    let flags = ["entrypoint=redis-server", "user=app", "workingdir=/data", "volume=/data"];
    let flags = flags.map(|flag| format!("--config.{flag}"));
    Some(image.config(&flags.each_ref().map(String::as_str)))
}

/// One connection, which is never made again.
struct Client(BufReader<TcpStream>);

impl Client {
    #[track_caller]
    fn connect(server: &Agent, alloc: &str) -> Self {
        let alloc = server.get(&format!("allocation/{alloc}"));
        let port = &alloc["AllocatedResources"]["Shared"]["Ports"][0];
        assert_eq!(port["To"], 6379);
        let address = format!("{}:{}", port["HostIP"].as_str().unwrap(), port["Value"]);
        wait_for_ok("Redis has loaded its data", || {
            let stream = TcpStream::connect(&address).map_err(|error| error.to_string())?;
            stream.set_read_timeout(Some(testkit::PATIENCE)).unwrap();
            let mut client = Self(BufReader::new(stream));
            let answer = client.ask("DBSIZE");
            if answer.starts_with(':') { Ok(client) } else { Err(answer) }
        })
    }

    fn ask(&mut self, command: &str) -> String {
        let mut answer = String::new();
        self.0.get_mut().write_all(format!("{command}\r\n").as_bytes()).unwrap();
        self.0.read_line(&mut answer).unwrap();
        answer.trim_end().to_owned()
    }
}

#[track_caller]
fn redis_pid() -> u32 {
    wait_for("there is one Redis", || {
        let mut all = testkit::processes();
        all.retain(|it| it.argv.first().is_some_and(|name| name.starts_with("redis-server")));
        (all.len() == 1).then(|| all[0].pid)
    })
}

#[test]
fn it_keeps_its_pid_its_connections_and_its_data_through_a_kill_and_a_wipe() {
    isolated(|| {
        let (Some(mut registry), Some(image)) = (Registry::start(), redis_image()) else { return };
        let image = format!("-var=image={}", registry.push(&image, "cache/redis:7"));
        let server = Agent::server().start();
        let mut node = Agent::client_of(&server).registry(&registry).start();
        let file = write_file("redis.nomad.hcl", JOB);
        server.cli(&["job", "run", "-detach", &image, file.to_str().unwrap()]).succeeds();
        let alloc = server.wait_for_alloc("redis", "running");
        let mut client = Client::connect(&server, &alloc);
        let pid = redis_pid();
        let mut writes = 0;
        let mut write = |client: &mut Client| {
            writes += 1;
            assert_eq!(client.ask("INCR writes"), format!(":{writes}"));
        };
        write(&mut client);
        registry.stop();

        for wipes in [false, true] {
            node.kill();
            write(&mut client);
            if wipes {
                fs::remove_dir_all(node.data_dir.join("client")).unwrap();
            }
            node.restart();
            node.wait_until_adopted(&alloc);
            write(&mut client);
            write(&mut Client::connect(&server, &alloc));
            assert_eq!(redis_pid(), pid);
            node.cli(&["node", "audit"]).succeeds();
        }
        assert_eq!(server.wait_for_task(&alloc, "main", |_| true)["Restarts"], json!(0));

        host::kill(pid);
        assert_ne!(redis_pid(), pid);
        let mut client = Client::connect(&server, &alloc);

        // Its root is gone with the node's state, so a write can last only on the volume.
        registry.resume();
        let second = redis_pid();
        node.kill();
        fs::remove_dir_all(&node.data_dir).unwrap();
        write(&mut client);
        node.restart();
        host::wait_until_dead(second);
        redis_pid();
        write(&mut Client::connect(&server, &alloc));

        server.stop_job("redis");
        server.wait_for_alloc("redis", "complete");
        volume::wait_until_all_are_released();
        wait_until_no_task_is_left();
        node.cli(&["node", "audit"]).succeeds();
        let rules = Program::new("iptables-save").run(&[]).succeeds();
        assert!(!rules.contains("6379"), "{rules}");
        assert_eq!(Program::new("ip").run(&["link", "show", "type", "veth"]).succeeds(), "");
    });
}
