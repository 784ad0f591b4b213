//! New versions of a job are rolled out, tried as canaries, and taken back.

use serde_json::{Value, json};
use testkit::{is_alive, isolated, wait_for_ok};

use crate::harness::*;

/// Each instance notes its starts and stops in a file on its own volume, and prints that file.
const DATABASE: &str = r#"
variable "release" {}

job "db" {
  update {
    min_healthy_time  = "300ms"
    progress_deadline = "0s"
    auto_revert       = true
  }
  group "group" {
    count = 2
    restart {
      attempts = 0
    }
    volume "data" {
      type            = "csi"
      source          = "data"
      per_alloc       = true
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }
    task "main" {
      driver = "raw_exec"
      volume_mount {
        volume      = "data"
        destination = "data"
      }
      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          [ ${var.release} = broken ] && exit 1
          trap 'printf "stop, " >> data/rows; exit' INT
          printf "${var.release} as $NOMAD_ALLOC_INDEX, " >> data/rows
          cat data/rows
          while :; do sleep 86400 & wait; done
        SCRIPT
        ]
      }
      resources {
        memory = 32
      }
    }
  }
}
"#;

#[track_caller]
fn wait_for_deployment(agent: &Agent, job: &str, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for_ok(&format!("the deployment of {job} reaches the wanted state"), || {
        let latest = agent.try_get(&format!("job/{job}/deployment"))?;
        if holds(&latest) { Ok(latest) } else { Err(format!("{latest:#}")) }
    })
}

#[test]
fn nomads_cli_rolls_instances_over_their_volumes_and_sees_a_bad_version_reverted() {
    isolated(|| {
        let Some(nomad) = Program::nomad() else { return };
        write_file("db.nomad", DATABASE);
        let agent = Agent::both().start();
        (0..2).for_each(|index| agent.create_volume(&Volume::local(&format!("data[{index}]"))));
        let nomad = CommandLine(agent.client(&nomad));
        agent.cli(&["job", "run", "-var=release=one", "db.nomad"]).succeeds();

        let paced = ["1 create/destroy update, 1 ignore"];
        nomad.exits_saying(1, "job plan -var=release=two db.nomad", &paced);
        nomad.says("job run -var=release=two db.nomad", &["Deployment completed successfully"]);
        let second = agent.wait_for_allocs("db", "running", 2);
        for (index, alloc) in second.iter().enumerate() {
            agent.wait_for_stdout(
                alloc,
                "main",
                &format!("one as {index}, stop, two as {index}, "),
            );
        }
        let [first_up, next_placed] =
            [0, 1].map(|at| agent.get(&format!("allocation/{}", second[at])));
        let healthy_at = first_up["DeploymentStatus"]["Timestamp"].as_str().unwrap();
        let healthy_at = healthy_at.parse::<jiff::Timestamp>().unwrap().as_nanosecond();
        assert!(healthy_at <= next_placed["CreateTime"].as_i64().unwrap().into());
        assert_eq!(agent.get("job/db")["Stable"], true);

        let reverted = ["Failed due to unhealthy allocations - rolling back to job version 1"];
        nomad.exits_saying(1, "job run -var=release=broken db.nomad", &reverted);
        let is_back = |it: &Value| it["JobVersion"] == 3 && it["Status"] == "successful";
        let last = wait_for_deployment(&agent, "db", is_back);
        let back = agent.wait_for_allocs("db", "running", 2);
        assert_eq!(back[1], second[1], "the instance that the bad version never reached");
        agent.wait_for_stdout(&back[0], "main", "one as 0, stop, two as 0, stop, two as 0, ");

        let id = &last["ID"].as_str().unwrap()[..8];
        nomad.says("deployment list", &["db 2 failed", "db 3 successful"]);
        nomad.says(&format!("deployment status {id}"), &["group true 2 2 2 0"]);
        nomad.says("job status db", &["Latest Deployment", id]);
        nomad.says(&format!("alloc status {}", back[0]), &["Deployment Health = healthy"]);
        nomad.exits_saying(1, &format!("deployment pause {id}"), &["has ended"]);
        agent.stop_job("db");
        volume::wait_until_all_are_released();
    });
}

#[test]
fn a_canary_runs_beside_its_instance_through_an_agents_death_until_it_is_promoted() {
    isolated(|| {
        let release = |name: &str, update: Value| {
            let job =
                Job::service("web", Task::probe(name)).count(2).with(json!({ "Update": update }));
            write_file("web.json", &job.0.to_string());
            Journal(name.to_owned())
        };
        let update = json!({ "MaxParallel": 1, "Canary": 1, "MinHealthyTime": SECOND / 5 });
        let mut agent = Agent::both().start();
        let old = release("old", update.clone());
        agent.cli(&["job", "run", "web.json"]).succeeds();
        old.wait_for_start(2);

        let new = release("new", update);
        assert!(agent.cli(&["job", "plan", "web.json"]).exits_with(1).stdout.contains("1 canary"));
        let mut run = agent.client(&Program::tentpeg()).start(&["job", "run", "web.json"]);
        run.wait_for_output("To go on, run: tentpeg deployment promote");
        let canary = new.wait_for_start(1);
        agent.kill();
        agent.restart();
        let why = agent.cli(&["why", "web"]).succeeds();
        assert!(why.contains("waits for its canaries to be promoted"), "{why}");
        assert!(old.signals().is_empty() && old.starts().into_iter().all(is_alive));

        let id = agent.get("job/web/deployment")["ID"].as_str().unwrap().to_owned();
        agent.cli(&["deployment", "pause", &id[..4]]).succeeds();
        assert!(agent.cli(&["status", &id[..8]]).succeeds().contains("Deployment is paused"));
        agent.cli(&["deployment", "resume", "-detach", &id]).succeeds();
        agent.cli(&["job", "promote", "-group", "group", "web"]).succeeds();
        assert!(run.wait().succeeds().contains("2 of 2 healthy"));
        assert_eq!(new.starts().len(), 2);
        assert!(is_alive(canary) && new.signals().is_empty());
        agent.wait_for_allocs("web", "complete", 2);

        release("judged", json!({ "MaxParallel": 2, "HealthCheck": "manual" }));
        agent.cli(&["job", "run", "-detach", "web.json"]).succeeds();
        let is_placed =
            |it: &Value| it["JobVersion"] == 2 && it["TaskGroups"]["group"]["PlacedAllocs"] == 2;
        let id = wait_for_deployment(&agent, "web", is_placed)["ID"].as_str().unwrap().to_owned();
        let members = agent.get(&format!("deployment/allocations/{id}"));
        let rulings = json!({ "UnhealthyAllocationIDs": [members[0]["ID"]] });
        agent.put(&format!("deployment/allocation-health/{id}"), &rulings);
        let _failed = agent.cli(&["deployment", "status", "-monitor", &id]).exits_with(1);
    });
}
