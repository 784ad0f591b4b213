//! The Docker client, with a plugin that refuses every repeat.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use model::controller::{Answer, Call, Code, Fault as Failure, Page};
use model::protocol::MountTerms;
use model::{AccessMode, Backing, Feature, PluginFacts, PluginRole, Properties, Topology};
use testkit::scratch;
use testplugin::{Fault, Method, Plugin, Running};
use volume::docker::{Address, Client};

use crate::harness::*;

struct Docker {
    running: Running,
    client: Client,
    facts: PluginFacts,
}

impl Docker {
    async fn start(plugin: &Plugin) -> Self {
        let socket = scratch().join("docker.sock");
        let running = plugin.start(PluginRole::Monolith, "a", &socket);
        let client = Client::new(Address::Unix(socket));
        Self { running, facts: client.probe(node_id()).await.unwrap().unwrap(), client }
    }

    async fn call(&self, call: Call) -> Result<Answer, Failure> {
        self.client.call(&call, &self.facts).await
    }

    /// These are for the volume `data`, as one that was registered.
    async fn mount(&self, id: &str, is_repeat: bool) -> Result<PathBuf, Failure> {
        self.client.mount("data", id, &registered(), is_repeat).await
    }

    async fn unmount(&self, id: &str, is_repeat: bool, is_shared: bool) -> Result<(), Failure> {
        self.client.unmount("data", id, None, None, is_repeat, is_shared).await
    }
}

fn registered() -> MountTerms {
    terms(&Backing::default(), AccessMode::SingleNodeMultiWriter)
}

#[test]
fn a_create_and_a_delete_can_be_repeated_though_the_plugin_refuses() {
    isolated(async {
        let plugin = Plugin::docker("plugin").needing_secret("password", PASSWORD);
        let docker = Docker::start(&plugin).await;
        let call = create("data", properties([("tier", "gold")]));
        let made = backing(docker.call(call.clone()).await);
        assert_eq!(backing(docker.call(call).await), made);
        assert!(made.external_id == "data" && made.topologies.is_empty());
        assert!(!format!("{made:?}").contains("horse"));
        assert_eq!(plugin.volume("data").parameters, properties([("tier", "gold")]));
        docker.call(validate("data", Properties::new())).await.unwrap();

        plugin.inject(Fault::fail(Method::Delete, Code::Internal).once());
        assert_fails(docker.call(delete("data")).await, Code::FailedPrecondition, "injected");
        for _ in 0..2 {
            docker.call(delete("data")).await.unwrap();
        }
        assert_fails(
            docker.call(validate("data", Properties::new())).await,
            Code::NotFound,
            "data",
        );
    });
}

#[test]
fn what_can_never_work_fails_for_good_and_shows_no_secret() {
    isolated(async {
        let plugin = Plugin::docker("plugin");
        let docker = Docker::start(&plugin).await;
        let bad_option = docker.call(create("data", properties([("invalid", "")]))).await;
        assert_fails(bad_option, Code::Invalid, "unknown option");
        let mut with_flags = create("data", Properties::new());
        if let Call::Create { shape, .. } = &mut with_flags {
            shape.mount_options.flags.push("noatime".into());
        }
        assert_fails(docker.call(with_flags).await, Code::Unimplemented, "mount_options");
        plugin.inject(Fault::echo_secrets(Method::Create));
        let echoed = docker.call(create("data", Properties::new())).await;
        assert_fails(echoed, Code::Invalid, r#"{"password": "[redacted]"}"#);
        assert_fails(docker.mount("one", false).await, Code::NotFound, "no volume \"data\"");
    });
}

#[test]
fn a_plugin_that_cannot_say_what_it_has_settles_nothing() {
    isolated(async {
        let plugin = Plugin::docker("plugin");
        let docker = Docker::start(&plugin).await;
        plugin.add_volume("data");
        for method in [Method::Delete, Method::Validate, Method::Unpublish] {
            plugin.inject(Fault::fail(method, Code::Internal));
        }
        assert_fails(docker.call(delete("data")).await, Code::FailedPrecondition, "Remove");
        plugin.inject(Fault::fail(Method::ListVolumes, Code::Internal));
        assert_fails(docker.call(delete("data")).await, Code::Internal, "List");
        assert_fails(docker.unmount("one", true, false).await, Code::Internal, "List");
    });
}

#[test]
fn a_probe_tells_the_scope_and_what_is_no_volume_plugin() {
    isolated(async {
        let plugin = Plugin::docker("plugin").with(Feature::Topology);
        let docker = Docker::start(&plugin).await;
        let made = backing(docker.call(create("data", Properties::new())).await);
        assert_eq!(made.topologies, [Topology::of_node(node_id())]);
        plugin.configure(|settings| settings.implements = "NetworkDriver".into());
        assert_eq!(docker.client.probe(node_id()).await, Ok(None));
        plugin.configure(|settings| settings.is_ready = false);
        assert_fails(docker.client.probe(node_id()).await, Code::Unavailable, "not ready");
    });
}

#[test]
fn the_list_comes_in_pages() {
    isolated(async {
        let plugin = Plugin::docker("plugin");
        let docker = Docker::start(&plugin).await;
        let list = async |token: &str| {
            let page = Page { size: 2, token: token.into() };
            match docker.call(Call::ListVolumes { page }).await {
                Ok(Answer::Volumes { entries, next_token }) => {
                    (entries.into_iter().map(|it| it.backing.external_id).collect(), next_token)
                }
                other => panic!("{other:?}"),
            }
        };
        assert_eq!(list("").await, (String::new(), String::new()));
        ["c", "a", "b"].into_iter().for_each(|name| drop(plugin.add_volume(name)));
        let (first, token) = list("").await;
        assert_eq!((first.as_str(), list(&token).await), ("ab", ("c".into(), String::new())));
    });
}

#[test]
fn repeated_mounts_and_unmounts_are_settled_by_the_mount_table() {
    isolated(async {
        let plugin = Plugin::docker("plugin");
        let mut docker = Docker::start(&plugin).await;
        plugin.add_volume("data");
        plugin.inject(Fault::die_after(Method::Publish).once());
        assert_fails(docker.mount("one", false).await, Code::Unavailable, "cut off");
        docker.running.kill();
        assert_fails(docker.mount("one", true).await, Code::NotSent, "docker.sock");
        docker.running.restart();
        let path = docker.mount("one", true).await.unwrap();
        assert_eq!(docker.mount("two", false).await.unwrap(), path);
        fs::write(path.join("row"), "").unwrap();
        assert!(plugin.volume("data").directory.join("row").exists());

        docker.unmount("one", false, true).await.unwrap();
        docker.unmount("one", true, true).await.unwrap();
        plugin.inject(Fault::fail(Method::Unpublish, Code::Internal).once());
        assert_fails(
            docker.unmount("two", true, false).await,
            Code::FailedPrecondition,
            "injected",
        );
        assert!(is_mounted(&path));
        docker.unmount("two", true, false).await.unwrap();
        docker.unmount("two", true, false).await.unwrap();
        assert!(!is_mounted(&path) && plugin.volume("data").is_released());
        plugin.assert_no_violations();
    });
}

#[test]
fn a_refusal_stands_on_a_shared_volume_and_one_after_its_effect_blocks_nothing() {
    isolated(async {
        let plugin = Plugin::docker("plugin");
        let docker = Docker::start(&plugin).await;
        plugin.add_volume("data");
        docker.mount("other", false).await.unwrap();
        for fault in [Fault::fail, Fault::fail_after] {
            plugin.inject(fault(Method::Publish, Code::Internal).once());
            assert!(!docker.mount("one", false).await.unwrap_err().code.leaves_doubt());
        }
        docker.mount("one", false).await.unwrap();

        plugin.inject(Fault::fail(Method::Unpublish, Code::Internal).once());
        assert!(!docker.unmount("one", false, true).await.unwrap_err().code.leaves_doubt());
        docker.unmount("one", false, true).await.unwrap();
        plugin.inject(Fault::fail_after(Method::Unpublish, Code::Internal).once());
        docker.unmount("other", false, false).await.unwrap();
        assert!(plugin.volume("data").is_released());
        plugin.assert_no_violations();
    });
}

#[test]
fn an_id_that_is_counted_with_nothing_mounted_is_cleared_for_the_next_try() {
    isolated(async {
        let plugin = Plugin::docker("plugin");
        let docker = Docker::start(&plugin).await;
        plugin.add_volume("data");
        let path = docker.mount("one", false).await.unwrap();
        linux::mount::unmount(&path).unwrap();
        assert_fails(docker.mount("one", true).await, Code::FailedPrecondition, "already mounted");
        docker.mount("one", true).await.unwrap();
        assert!(is_mounted(&path));
    });
}

#[test]
fn a_mount_that_timed_out_is_undone_once_it_has_happened() {
    isolated(async {
        let plugin = Plugin::docker("plugin");
        let docker = Docker::start(&plugin).await;
        plugin.add_volume("data");
        let late = plugin.inject(Fault::late(Method::Publish));
        let hasty = docker.client.clone().with_deadline(Duration::from_secs(2));
        let outcome = hasty.mount("data", "one", &registered(), false).await;
        assert_fails(outcome, Code::TimedOut, "Mount got no answer");
        late.wait_until_hit();
        docker.unmount("one", true, false).await.unwrap();
        assert_eq!(plugin.history("data"), [Method::Publish, Method::Unpublish]);
        plugin.assert_no_violations();
    });
}

#[test]
fn the_strict_plugin_catches_an_early_unmount_and_an_id_left_from_before_a_reboot() {
    isolated(async {
        let plugin = Plugin::docker("plugin");
        let docker = Docker::start(&plugin).await;
        plugin.add_volume("data");
        let task = task_holding(&docker.mount("old", false).await.unwrap(), "alloc1");
        assert_fails(
            docker.unmount("old", false, false).await,
            Code::FailedPrecondition,
            "still has it",
        );
        end(task);
        reboot();
        assert_fails(
            docker.mount("new", false).await,
            Code::FailedPrecondition,
            "before the reboot",
        );
        assert_eq!(plugin.take_violations().len(), 2);
        docker.unmount("old", true, false).await.unwrap();
        assert!(is_mounted(&docker.mount("new", true).await.unwrap()));
    });
}

#[test]
fn the_paths_of_a_plugin_in_a_container_are_found_on_the_host() {
    isolated(async {
        let (inside, outside) = (scratch().join("plugin/mounts"), scratch().join("propagated"));
        let plugin = Plugin::docker("plugin");
        plugin.add_volume("data");
        [&inside, &outside].into_iter().for_each(|path| fs::create_dir(path).unwrap());
        linux::mount::make_shared(&outside).unwrap();
        // As Docker does for a plugin that it manages: only one directory reaches the host.
        let script = r#"mount --make-slave "$(stat -c %m "$1")" && mount --bind "$0" "$1" &&
            shift && exec "$@""#;
        let socket = scratch().join("docker.sock");
        let mut command = std::process::Command::new("unshare");
        command.args(["--mount", "--propagation=unchanged", "sh", "-c", script]);
        command.args([&outside, &inside]).args(plugin.command(PluginRole::Monolith, "a"));
        let child = command.arg(&socket).spawn().unwrap();
        let is_up = || std::os::unix::net::UnixStream::connect(&socket).is_ok();
        testkit::wait_until("the plugin listens", is_up);

        let client = Client::new(Address::Unix(socket));
        let path = client.mount("data", "one", &registered(), false).await.unwrap();
        assert!(path.starts_with(&outside) && is_mounted(&path), "{path:?}");
        assert_eq!(client.mount("data", "one", &registered(), true).await.unwrap(), path);
        for _ in 0..2 {
            client.unmount("data", "one", Some(&path), None, true, false).await.unwrap();
        }
        assert!(!is_mounted(&path));
        end(child);
    });
}
