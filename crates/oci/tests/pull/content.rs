//! What a pull leaves in the store, and when it asks again.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use oci::Digest;
use serde_json::{Value, json};
use testimage::{Image, Registry};

use crate::harness::{Ask, Node, Open, assert_may_pass, assert_unfit, layer, read};
use crate::web::Server;

#[test]
fn every_format_of_an_image_comes_to_the_same_layers() {
    testkit::isolated(|| {
        let (Some(registry), Some(built)) = (Registry::start(), Image::empty()) else { return };
        let built = built
            .layer(|root| fs::write(root.join("lower"), "one").unwrap())
            .layer(|root| fs::write(root.join("upper"), "two").unwrap())
            .config(&["--config.cmd=run", "--config.user=12:34", "--config.stopsignal=SIGQUIT"]);
        let ask = Ask::password(Registry::PASSWORD);
        let keys = |image: &oci::Image| {
            assert_eq!([read(image, "lower"), read(image, "upper")], ["one", "two"]);
            assert_eq!(image.config.command, ["run"]);
            assert_eq!(image.config.user.as_deref(), Some("12:34"));
            assert_eq!(image.config.stop_signal.as_deref(), Some("SIGQUIT"));
            Vec::from_iter(image.layers.iter().map(|it| it.file_name().unwrap().to_owned()))
        };
        let zstd = registry.push_with(&built, "zstd:1", &["--dest-compress-format=zstd"]);
        let expected = keys(&Node::new().ask(&zstd, ask.clone()).unwrap());
        assert!(registry.log().contains("GET /v2/zstd/blobs/"));

        for (name, flags) in [("gzip:1", "--format=oci"), ("team/docker:1", "--format=v2s2")] {
            let name = registry.push_with(&built, name, &[flags, "--dest-compress-format=gzip"]);
            assert_eq!(keys(&Node::new().ask(&name, ask.clone()).unwrap()), expected);
        }

        let (node, archive) = (Node::new(), testkit::scratch().join("saved.tar"));
        let name = format!("{}/saved:1", registry.address);
        built.copy_to(&format!("docker-archive:{}:{name}", archive.display()), &[]);
        let load = Ask { archive: Some(archive), ..Ask::pin("loader") };
        assert_eq!(keys(&node.ask(&name, load).unwrap()), expected);
        // The archive's claim to that name binds no other task.
        assert_unfit(node.ask(&name, ask), "does not have saved:1");
    });
}

#[test]
fn layers_are_shared_unless_they_take_something_from_below() {
    testkit::isolated(|| {
        let Some(registry) = Open::start(5000) else { return };
        let (base, other) = (layer(&[("srv/", ""), ("a", "base")]), layer(&[("a", "other")]));
        let leaning = layer(&[("srv/file", "")]);
        registry.push("twice", &[&base, &other, &base]);
        registry.push("on-base", &[&base, &leaning]);
        registry.push("on-other", &[&other, &leaning]);
        registry.push("bare", &[]);

        let node = Node::new();
        let twice = node.pull(&registry.name("twice")).unwrap();
        assert_eq!((twice.layers.len(), read(&twice, "a").as_str()), (2, "base"));
        assert!(node.told("of 3 layers") > 0);
        let modes = ["on-base", "on-other"].map(|tag| {
            let image = node.pull(&registry.name(tag)).unwrap();
            assert!(twice.layers.contains(&image.layers[0]));
            image.layers[1].join("srv").metadata().unwrap().permissions().mode() & 0o777
        });
        assert_eq!(modes, [0o750, 0o755]);
        assert!(node.pull(&registry.name("bare")).unwrap().layers.is_empty());
        assert_eq!((node.count("layers"), node.count("tmp")), (4, 0));
    });
}

#[test]
fn only_latest_and_force_ask_again_and_a_pin_needs_no_registry() {
    testkit::isolated(|| {
        let Some(mut registry) = Open::start(5000) else { return };
        let (fixed, latest) = (registry.name("1"), registry.name("latest"));
        let push = |text| ["1", "latest"].map(|tag| registry.push(tag, &[&layer(&[("v", text)])]));
        let version = |node: &Node, name: &str, ask| read(&node.ask(name, ask).unwrap(), "v");
        let node = Node::new();
        let [old, _] = push("old");
        assert_eq!(version(&node, &fixed, Ask::pin("a")), "old");
        assert_eq!(version(&node, &latest, Ask::pin("b")), "old");

        push("new");
        assert_eq!(version(&node, &fixed, Ask::pin("c")), "old");
        assert_eq!(version(&node, &fixed, Ask { force: true, ..Ask::pin("c") }), "new");
        assert_eq!(version(&node, &fixed, Ask::pin("a")), "old");
        assert_eq!(version(&node, &latest, Ask::pin("b")), "new");
        let front = Server::start(|request| request.send("127.0.0.1:5000"));
        for _ in 0..2 {
            assert_eq!(read(&node.pull(&format!("{}/app", front.address)).unwrap(), "v"), "new");
        }
        // The manifest and the configuration once, and no layer.
        assert_eq!((front.requests("GET").len(), front.requests("HEAD").len()), (2, 1));
        let by_digest = format!("{latest}@{}", old["digest"].as_str().unwrap());
        assert_eq!(version(&node, &by_digest, Ask::pin("d")), "old");

        fs::remove_dir_all(&node.directory).unwrap();
        assert_eq!(version(&node, &fixed, Ask::pin("a")), "new");
        assert_eq!(version(&node, &latest, Ask::pin("b")), "new");

        registry.0.stop();
        let rebooted = Node::at(&node.directory, |_| ());
        rebooted.puller.store.collect(Duration::ZERO).unwrap();
        assert_eq!(version(&rebooted, &fixed, Ask::pin("a")), "new");
        assert_eq!(rebooted.told(""), 0);
        assert_eq!(version(&rebooted, &latest, Ask::pin("b")), "new");
        assert_eq!(rebooted.told("Using the image that the task had: cannot reach"), 1);
        assert_may_pass(rebooted.ask(&latest, Ask::pin("e")), "Connection refused");
    });
}

#[test]
fn an_index_leads_to_this_platform_or_says_which_it_has() {
    testkit::isolated(|| {
        let Some(registry) = Open::start(5000) else { return };
        let own = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let entry = |os: &str, architecture: &str| -> Value {
            let (tag, platform) =
                (format!("{os}-{architecture}"), json!({ "os": os, "architecture": architecture }));
            let mut entry = registry.push_edited(&tag, &[&layer(&[("for", &tag)])], |config| {
                (config["os"], config["architecture"]) = (os.into(), architecture.into());
            });
            entry["platform"] = platform;
            entry
        };
        let entries = [entry("linux", "mips"), entry("windows", own), entry("linux", own)];
        let all = registry.push_index("all", &entries);
        let foreign = registry.push_index("foreign", &entries[..2]);
        registry.push_index("nested", &[foreign.clone(), all.clone()]);
        registry.push_index("wide", &vec![foreign; 40]);
        (0..4).fold(all, |inner, _| registry.push_index("deep", &[inner]));

        let node = Node::new();
        for tag in ["all", "nested"] {
            assert_eq!(
                read(&node.pull(&registry.name(tag)).unwrap(), "for"),
                format!("linux-{own}")
            );
        }
        let words = format!("built for linux/mips, windows/{own}, and this node is linux/{own}");
        assert_unfit(node.pull(&registry.name("foreign")), &words);
        assert_unfit(node.pull(&registry.name("wide")), "no image within 32 documents");
        assert_unfit(node.pull(&registry.name("deep")), "it nests over 4 deep");
        assert_unfit(node.pull(&registry.name("linux-mips")), "wrong platform");
        assert_unfit(node.pull(&registry.name("absent")), "does not have app:absent");
    });
}

#[test]
fn nothing_is_kept_that_a_digest_does_not_vouch_for() {
    testkit::isolated(|| {
        let Some(registry) = Open::start(5000) else { return };
        let (node, content) = (Node::new(), layer(&[("file", "true")]));
        registry.push_edited("lying", &[&content], |config| {
            config["rootfs"]["diff_ids"][0] = Digest::of(b"").as_str().into();
        });
        assert_unfit(node.pull(&registry.name("lying")), "wrong digest: the content of a layer");

        // Its diff id is the key that `content` would have as a layer that depends on its place.
        let forged = format!("{} {}", Digest::of(b""), Digest::of(&content));
        registry.push("forged", &[forged.as_bytes()]);
        assert_unfit(node.pull(&registry.name("forged")), "is not usable");

        let manifest = registry.push("1", &[&content])["digest"].as_str().unwrap().parse().unwrap();
        let fields: Value =
            serde_json::from_slice(&fs::read(registry.file(&manifest)).unwrap()).unwrap();
        let config = fields["config"]["digest"].as_str().unwrap().parse().unwrap();
        let name = format!("{}@{manifest}", registry.name("1"));
        for (digest, from, to, what) in [
            (Digest::of(&content), "true", "fake", "a layer"),
            // This one spoils a header's checksum, so that it does not even unpack.
            (Digest::of(&content), "file", "fake", "a layer"),
            (config, "linux", "Linux", "its configuration"),
            (manifest, "v1.tar", "v2.tar", "its manifest"),
        ] {
            let (file, whole) = (registry.file(&digest), fs::read(registry.file(&digest)).unwrap());
            fs::write(&file, String::from_utf8(whole.clone()).unwrap().replace(from, to)).unwrap();
            assert_unfit(node.pull(&name), &format!("wrong digest: {what} should be {digest}"));
            fs::write(&file, whole).unwrap();
        }
        assert_eq!(["layers", "names", "pins", "tmp"].map(|it| node.count(it)), [0; 4]);
        assert_eq!(read(&node.pull(&name).unwrap(), "file"), "true");
    });
}
