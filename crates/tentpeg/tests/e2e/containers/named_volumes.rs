//! Volumes that a container names, as it would under Docker.

use std::fs;
use std::os::unix::fs::chown;
use std::path::Path;

use model::PluginRole;
use serde_json::{Value, json};
use testimage::{Image, Registry};
use testkit::{isolated, scratch, wait_for_ok, wait_until};
use testplugin::{Fault, Method, Plugin};

use crate::harness::*;

const CONSENT: &str = "volumes { enabled = true }";
const WRITER: &str = "echo $NOMAD_TASK_NAME >> /data/rows; echo wrote; exec sleep 86400";

struct Site {
    agent: Agent,
    image: String,
    _registry: Registry,
}

impl Site {
    /// The image's `/data` is the user `app`'s, and has a file. Its `/cache` is a `VOLUME`.
    fn start(keys: &str) -> Option<Self> {
        let image = Image::busybox()?.layer(|root| {
            for directory in ["data", "cache"].map(|name| root.join(name)) {
                fs::create_dir(&directory).unwrap();
                fs::write(directory.join("rows"), "image\n").unwrap();
                chown(directory.join("rows"), Some(1000), Some(1000)).unwrap();
                chown(directory, Some(1000), Some(1000)).unwrap();
            }
        });
        let registry = Registry::start()?;
        let image = registry.push(&image.config(&["--config.volume=/cache"]), "app:1");
        let agent = Agent::both().registry_and(&registry, keys).start();
        Some(Self { agent, image, _registry: registry })
    }

    fn task(&self, script: &str, config: Value) -> Task {
        let task = Task::docker_on_host(&self.image, script).config(config);
        task.with(json!({ "KillTimeout": SECOND }))
    }

    /// Runs a script to its end, and returns what it printed.
    #[track_caller]
    fn output(&self, job: &str, script: &str, config: Value) -> String {
        let task = self.task(&format!("{script}; echo end"), config).with(json!({ "User": "app" }));
        self.agent.submit(&Job::batch(job, task).no_retries());
        self.agent.wait_for_stdout(&self.agent.wait_for_alloc(job, "complete"), "main", "end")
    }

    /// Starts a writer on the strict plugin's volume `data`, and returns its allocation.
    #[track_caller]
    fn launch(&self, job: &str) -> String {
        self.agent.submit(&Job::service(job, self.task(WRITER, by_driver("strict", "data"))));
        let alloc = self.agent.wait_for_alloc(job, "running");
        self.agent.wait_for_stdout(&alloc, "main", "wrote");
        alloc
    }

    fn wipe_ledger(&self) {
        fs::remove_dir_all(self.agent.data_dir.join("client")).unwrap();
    }

    #[track_caller]
    fn wait_until_all_are_released(&self) {
        volume::wait_until_all_are_released();
        let spares = self.agent.default_disk().join("docker_volumes/.marks");
        assert_eq!(linux::files::names_in(&spares).unwrap(), [""; 0]);
    }
}

fn by_driver(driver: &str, name: &str) -> Value {
    json!({ "volume_driver": driver, "volumes": [format!("{name}:/data")] })
}

fn by_mount(name: &str, options: Value) -> Value {
    let mount =
        json!({ "type": "volume", "source": name, "target": "/data", "volume_options": [options] });
    json!({ "mount": [mount] })
}

fn of_plugin(driver: &str, options: Value) -> Value {
    json!({ "driver_config": [{ "name": driver, "options": [options] }] })
}

fn serve(plugin: &Plugin) -> testplugin::Running {
    plugin.start(PluginRole::Monolith, "a", Path::new("/run/docker/plugins/strict.sock"))
}

fn count(plugin: &Plugin, name: &str, method: Method) -> usize {
    plugin.history(name).into_iter().filter(|done| *done == method).count()
}

#[track_caller]
fn wait_for_rows(directory: &Path, count: usize) {
    wait_for_ok(&format!("there are {count} rows"), || {
        let rows = fs::read_to_string(directory.join("rows")).unwrap_or_default();
        if rows.lines().count() == count { Ok(()) } else { Err(rows) }
    });
}

#[test]
fn a_directory_is_filled_once_and_outlasts_its_jobs_and_a_wipe() {
    isolated(|| {
        let Some(mut site) = Site::start(CONSENT) else { return };
        let script = "echo $NOMAD_JOB_NAME | tee -a /data/rows /cache/rows >&2; touch /data/new";
        let script = format!("{script} && cat /data/rows /cache/rows");
        let first = site.output("one", &script, by_driver("local", "kept"));
        assert_eq!(first, "image\none\nimage\none\nend\n");

        site.agent.kill();
        linux::remove_tree(&site.agent.data_dir).unwrap();
        site.agent.restart();
        let second = site.output("two", &script, by_mount("kept", json!({})));
        assert_eq!(second, "image\none\ntwo\nimage\ntwo\nend\n");

        let bare = by_mount("${NOMAD_JOB_NAME}", json!({ "no_copy": true }));
        assert_eq!(site.output("bare", "ls -A /data; stat -c %a:%u /data", bare), "755:0\nend\n");
        site.agent.cli(&["system", "gc"]).succeeds();
        wait_until("the allocations' directories are gone", || {
            let mut entries = site.agent.data_dir.join("alloc").read_dir().unwrap();
            entries.all(|entry| entry.unwrap().path().is_file())
        });
        let volumes = site.agent.default_disk().join("docker_volumes");
        wait_for_rows(&volumes.join("kept/_data"), 3);
        assert!(volumes.join("bare/_data").is_dir());

        let astray = site.task("true", by_mount("${NOMAD_TASK_DIR}", json!({})));
        site.agent.submit(&Job::batch("astray", astray).no_retries());
        let alloc = site.agent.wait_for_alloc("astray", "failed");
        site.agent.wait_for_message(&alloc, "is not a volume's name");
    });
}

#[test]
fn without_consent_no_plugin_is_asked_and_only_unnamed_volumes_are_given() {
    isolated(|| {
        let Some(site) = Site::start("") else { return };
        let plugin = Plugin::docker("docker");
        let _instance = serve(&plugin);
        site.agent.wait_for_plugin("docker.strict", 1);
        for driver in ["strict", "local"] {
            let task = site.task("true", by_driver(driver, "data"));
            site.agent.submit(&Job::batch(driver, task).no_retries());
            site.agent.wait_for_message(&site.agent.wait_for_alloc(driver, "failed"), "enabled");
        }
        assert!(plugin.calls().iter().all(|call| call.volume.is_empty()));
        assert_eq!(site.output("own", "cat /data/rows", by_mount("", json!({}))), "image\nend\n");
    });
}

#[test]
fn a_plugins_volume_is_awaited_created_with_its_options_and_shared() {
    isolated(|| {
        let Some(site) = Site::start(CONSENT) else { return };
        let (agent, plugin) =
            (&site.agent, Plugin::docker("docker").needing_secret("key", "horse"));
        let options = of_plugin("strict", json!({ "key": "horse", "of": "${NOMAD_JOB_NAME}" }));
        let task = site.task(WRITER, by_mount("${node.datacenter}-${NOMAD_ALLOC_INDEX}", options));
        // A driver that resolves to none leaves a relative source a bind.
        let binds = json!({ "volume_driver": "${NONE}", "volumes": ["local/own:/own"] });
        let task = task.with(json!({ "Config": binds, "Env": { "NONE": "" } }));
        let job = Job::service("db", task.clone()).task(task.named("side")).count(2).no_retries();
        agent.submit(&job);
        let allocs = agent.wait_for_allocs("db", "pending", 2);
        agent.wait_for_message(&allocs[0], r#"waiting for plugin "docker.strict""#);

        let mut instance = serve(&plugin);
        assert_eq!(agent.wait_for_allocs("db", "running", 2), allocs);
        let names = ["dc1-0", "dc1-1"];
        for volume in names.map(|name| plugin.volume(name)) {
            wait_for_rows(&volume.directory, 3);
            assert_eq!((volume.published.len(), &*volume.parameters["of"]), (2, "db"));
        }
        agent.wait_for_why(&allocs[1], &[r#"volume "dc1-1" is mounted"#]);
        let audit = agent.cli(&["node", "audit"]).succeeds();
        assert!(audit.contains(r#"volume "dc1-0" is mounted"#), "{audit}");

        instance.kill();
        agent.stop_job("db");
        agent.wait_for_allocs("db", "complete", 2);
        agent.wait_for_why(&allocs[0], &["being released", "docker.strict"]);
        instance.restart();
        site.wait_until_all_are_released();
        for name in names {
            plugin.wait_for(Method::Unpublish, name, 2);
            assert_eq!(
                [Method::Create, Method::Publish].map(|it| count(&plugin, name, it)),
                [1, 2]
            );
            wait_for_rows(&plugin.volume(name).directory, 3);
        }
    });
}

/// dvdi #93, and moby #41686.
#[test]
fn every_mount_gets_its_unmount_through_crashes_wipes_and_a_reboot() {
    isolated(|| {
        let Some(mut site) = Site::start(CONSENT) else { return };
        let plugin = Plugin::docker("docker");
        let _instance = serve(&plugin);
        let other = site.launch("other");
        let directory = plugin.volume("data").directory;
        for method in [Method::Publish, Method::Unpublish] {
            let unanswered = plugin.inject(Fault::hang_after(method));
            let job = Job::service("db", site.task(WRITER, by_driver("strict", "data")));
            match method {
                Method::Publish => drop(site.agent.submit(&job)),
                _ => site.agent.stop_job("db"),
            }
            unanswered.wait_until_hit();
            site.agent.kill();
            site.wipe_ledger();
            unanswered.release();
            site.agent.restart();
            wait_for_rows(&directory, 3);
        }
        site.agent.wait_until_adopted(&other);
        wait_until("only the other has it mounted", || volume::mounts().len() == 1);
        assert_eq!(plugin.volume("data").published.len(), 1);

        // Registered, it is the same volume, and the node's count of its users guards it.
        let registered = Volume::of_plugin("docker.strict", "data").with(r#"external_id = "data""#);
        site.agent.cli(&["volume", "register", &registered.file()]).succeeds();
        let writer = Job::service("writer", Task::shell("true")).mounting(&registered, "data");
        site.agent.submit(&writer);
        site.agent.wait_for_why("writer", &[&format!("{} to let go", &other[..8])]);
        site.agent.stop_job("writer");
        site.agent.wait_for_claims("data", 0);

        let before = plugin.history("data").len();
        host::reboot(&mut site.agent, &[&other]);
        site.wipe_ledger();
        site.agent.restart();
        wait_for_rows(&directory, 4);
        assert_eq!(plugin.history("data")[before..], [Method::Unpublish, Method::Publish]);

        site.agent.kill();
        site.wipe_ledger();
        site.agent.clean_up().succeeds();
        plugin.wait_until_released("data");
        site.wait_until_all_are_released();
        wait_for_rows(&directory, 4);
    });
}

#[test]
fn rclone_makes_a_volume_on_first_use_and_again_after_it_is_killed() {
    isolated(|| {
        let rclone = testkit::program("fusermount3").and(testkit::program("rclone"));
        let Some((rclone, site)) = rclone.zip(Site::start(CONSENT)) else { return };
        let remote = scratch().join("remote");
        fs::create_dir(&remote).unwrap();
        let base = format!("--base-dir={}", scratch().join("rclone").display());
        // The fill has to hold while its files still wait to be uploaded.
        let arguments =
            ["serve", "docker", &base, "--vfs-cache-mode=writes", "--vfs-write-back=1s"];
        let mut plugin = Program::new(&rclone).start(&arguments);
        let config = by_mount("data", of_plugin("rclone", json!({ "remote": remote })));
        site.agent.submit(&Job::service("db", site.task(WRITER, config)).restarts(5, 0));
        let alloc = site.agent.wait_for_alloc("db", "running");
        wait_for_rows(&remote, 2);

        // Its mount dies with it, so the task has to be restarted to get a live one.
        let _killed = plugin.signal(rustix::process::Signal::KILL).wait();
        site.agent.cli(&["alloc", "restart", &alloc]).succeeds();
        site.agent.wait_for_why(&alloc, &[r#"plugin "docker.rclone""#]);
        let _plugin = Program::new(&rclone).start(&arguments);
        wait_for_rows(&remote, 3);

        site.agent.stop_job("db");
        site.wait_until_all_are_released();
        assert!(testkit::mounts().iter().all(|mount| !mount.path.starts_with(scratch())));
        assert_eq!(linux::files::names_in(&remote).unwrap(), ["rows"]);
    });
}
