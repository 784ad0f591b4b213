//! A volume's secrets and mount flags reach its plugin, and nothing that anyone reads.

use testkit::isolated;

use super::cast::*;

const SECRET: &str = "swordfish-4711";
const FLAG: &str = "password=opensesame";

#[test]
fn no_log_and_no_answer_shows_a_secret_though_the_plugin_echoes_it() {
    isolated(|| {
        let it = Cluster::with(
            Plugin::csi(STRICT).needing_secret("key", SECRET),
            r#"log_level = "trace""#,
        );
        let guarded = |id: &str| {
            Volume::of_plugin(STRICT, id)
                .with(&format!("secrets {{ key = {SECRET:?} }}"))
                .with(&format!("mount_options {{ mount_flags = [{FLAG:?}] }}"))
        };
        it.server.launch(&Job::writer("db", &it.server.made(guarded("db"))));

        it.plugin.inject(Fault::echo_secrets(Method::Create).on("refused"));
        let refusal =
            it.server.cli(&["volume", "create", &guarded("refused").file()]).exits_with(1);
        assert!(refusal.stderr.contains("cannot use"), "{}", refusal.stderr);
        let mut seen = vec![refusal.stderr];
        let mut routes = [
            "volumes?type=csi",
            "storage/operations",
            "plugin/csi/strict",
            "allocations",
            "evaluations",
        ]
        .map(String::from)
        .to_vec();
        for method in [Method::Attach, Method::Stage, Method::Publish] {
            let id = format!("{method:?}");
            it.plugin.inject(Fault::echo_secrets(method).on(&id));
            it.server.submit(&Job::writer(&id, &it.server.made(guarded(&id))));
            let alloc = it.server.wait_for_alloc(&id, "pending");
            it.server.wait_for_message(&alloc, "cannot use");
            seen.push(it.server.wait_for_why(&alloc, &["cannot use"]));
            routes.extend(["", "/why"].map(|tail| format!("volume/csi/{id}{tail}")));
            routes.push(format!("allocation/{alloc}"));
        }

        let node = format!("node/{}", it.node.node_id());
        seen.extend(routes.iter().chain([&node]).map(|route| it.server.get_text(route)));
        seen.extend(
            ["client/why", "client/audit", "agent/self"].map(|route| it.node.get_text(route)),
        );
        seen.extend([&it.server, &it.node].map(|agent| agent.process.output()));
        for text in seen {
            assert!(!text.contains(SECRET) && !text.contains("opensesame"), "{text}");
        }
        let on_the_node = [it.node.data_dir.to_str().unwrap(), "/run/tentpeg", volume::MOUNT_ROOTS];
        let search =
            Program::new("grep").run(&[&["-rlsF", "-Dskip", SECRET][..], &on_the_node].concat());
        assert_eq!(search.stdout, "");
    });
}
