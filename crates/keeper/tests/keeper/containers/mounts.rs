//! What a container is made of, and what it holds of the host.

use std::os::unix::fs::{MetadataExt, symlink};

use keeper::Event;

use super::*;
use crate::requests::{ended, exec};
use crate::volumes::{disk, is_freed_by_unmount};

fn with_layers(launch: Launch, above: &[PathBuf]) -> Launch {
    launch.edit(|it| {
        let Root::Overlay { layers, .. } = &mut it.root else { unreachable!() };
        layers.extend_from_slice(above);
    })
}

#[test]
fn the_most_layers_are_stacked_in_order_and_stay_unchanged() {
    with_runc(|node| {
        let layer = |number: usize| {
            let layer = directory(node.home.join(format!("{number:0>100}")));
            fs::write(layer.join("top"), number.to_string()).unwrap();
            fs::write(layer.join(format!("only{number}")), "").unwrap();
            layer
        };
        let layers: Vec<_> = (1..=Root::MAX_LAYERS).map(layer).collect();
        let script = "echo $(cat /top) $(ls /only* | wc -l); echo changed > /top";
        node.succeeds(&with_layers(node.container(1, script), &layers[1..]));
        let repeated = [0, 1, 0].map(|index| layers[index].clone());
        node.succeeds(&with_layers(node.container(2, script), &repeated));
        assert_eq!(node.log("stdout.0"), "500 499\n1 2\n");
        assert_eq!(fs::read_to_string(node.home.join("upper2/top")).unwrap(), "changed\n");

        node.refuses(&with_layers(node.container(3, ""), &layers), "has 501 layers", false);
        let gone = [node.home.join("gone")];
        node.refuses(&with_layers(node.container(4, ""), &gone), "cannot find the layer", true);
    });
}

#[test]
fn a_file_system_that_cannot_hold_the_writable_layer_is_named() {
    with_runc(|node| {
        let place = directory(node.home.join("ramfs"));
        mount("ramfs", &place, "ramfs", MountFlags::empty(), c"").unwrap();
        let [upper, work] = ["upper", "work"].map(|name| directory(place.join(name)));
        let root = Root::Overlay { layers: vec![node.busybox_layer()], upper, work };
        let launch = node.container(1, "true").edit(|it| it.root = root);
        node.refuses(&launch, "ramfs/upper: overlayfs cannot use that file system", true);
    });
}

#[test]
fn a_source_is_opened_only_beneath_its_limit_and_only_as_it_allows() {
    with_runc(|node| {
        let (task, outside) = (directory(node.task_dir()), directory(node.home.join("outside")));
        symlink(&outside, task.join("absolute")).unwrap();
        symlink("../../outside", task.join("relative")).unwrap();
        symlink("local", task.join("within")).unwrap();
        disk(task.join("local/inner"));
        let own = |path: &str| Source {
            beneath: Some(task.clone()),
            is_made_if_missing: true,
            ..Source::at(task.join(path))
        };
        for (number, path) in (1..).zip(["absolute", "relative/new", "../../outside/new"]) {
            let launch = node.container(number, "true").binding(own(path), "/data");
            node.refuses(&launch, "it leads out of", false);
        }
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);

        let volume = node.volume("v");
        let script = "touch /volume/f && test -d /new && ! touch /ro/inner/f";
        let launch = (node.container(4, script).with_user(1000))
            .binding(own("within/a/b"), "/new")
            .binding(Source { read_only: true, ..own("local") }, "/ro")
            .binding(Source { heir: Some((1000, 1000)), ..claim(&volume) }, "/volume");
        node.succeeds(&launch);
        assert!(task.join("local/a/b").is_dir());
        assert_eq!(volume.metadata().unwrap().uid(), 1000);

        node.refuses(&node.container(5, "").binding(claim(&outside), "/v"), "no volume is", true);
        let missing = Source::at(outside.join("missing"));
        node.refuses(&node.container(6, "").binding(missing, "/v"), "No such file", false);
    });
}

#[test]
fn a_subpath_is_made_for_the_containers_user_and_follows_no_link() {
    with_runc(|node| {
        let volume = node.volume("v");
        symlink("/etc", volume.join("link")).unwrap();
        let part = |path| Source {
            subpath: crate::subpaths::subpath(path),
            heir: Some((1000, 1000)),
            ..claim(&volume)
        };
        node.succeeds(
            &node.container(1, "touch /data/f").with_user(1000).binding(part("a/b"), "/data"),
        );
        assert!(volume.join("a/b/f").exists());
        node.refuses(
            &node.container(2, "").binding(part("link"), "/data"),
            "a symlink is in",
            false,
        );
    });
}

#[test]
fn a_container_holds_no_volume_but_its_own_and_that_only_while_it_lives() {
    with_runc(|node| {
        let (own, others) = (node.volume("own"), node.volume("others"));
        let strangers = disk(scratch().join("strangers"));
        let launch = (node.container(1, "exec sleep 1000"))
            .binding(claim(&own), "/data")
            .binding(Source::at(&node.home), "/host");
        let (_, connection) = node.start(&launch);
        let _pipes = exec(&connection, "test -d /host/logs -a ! -e /host/mounts/others/f");
        assert_eq!(event(&connection), ended(0, None));
        assert!(is_freed_by_unmount(&others) && is_freed_by_unmount(&strangers));

        connection.signal(model::Signal::Kill).unwrap();
        assert_eq!(event(&connection), Some(Event::Signalled));
        assert_eq!(outcome(&connection).ending, signalled(9));
        assert!(is_freed_by_unmount(&own));
    });
}

#[test]
fn later_mounts_cross_as_each_sources_propagation_says() {
    with_runc(|node| {
        let (root, old) = (node.mount_root(), node.volume("old"));
        let plain = directory(node.home.join("plain"));
        let with = |path, propagation| Source { propagation, ..Source::at(path) };
        let launch = (node.container(1, "exec sleep 1000").privileged())
            .binding(with(&root, Propagation::Bidirectional), "/both")
            .binding(with(&plain, Propagation::HostToTask), "/inward")
            .binding(with(&plain, Propagation::Private), "/neither");
        let (_, connection) = node.start(&launch);
        for place in [root.join("hosts"), plain.join("hosts")] {
            fs::write(disk(place).join("f"), "").unwrap();
        }
        let script = "test -e /both/hosts/f -a -e /inward/hosts/f -a ! -e /neither/hosts/f || exit
            for place in /both /inward; do mkdir $place/own; mount -t tmpfs none $place/own; done
            umount /both/old";
        let _pipes = exec(&connection, script);
        assert_eq!(event(&connection), ended(0, None));
        connection.signal(model::Signal::Kill).unwrap();
        node.final_record(&launch);
        let places = [root.join("own"), root.join("hosts"), plain.join("own"), old];
        let mounted = places.map(|place| linux::mount::is_mount_point(&place).unwrap());
        assert_eq!(mounted, [true, true, false, false]);
    });
}

#[test]
fn a_volume_that_is_pulled_from_under_a_container_kills_it_as_interrupted() {
    with_runc(|node| {
        let (volume, root) = (node.volume("v"), node.busybox_layer());
        let launch = node.container(1, "exec sleep 1000").binding(claim(&volume), "/tmp/data/");
        let (_, connection) =
            node.start(&launch.edit(|it| it.root = Root::Directory(root.clone())));
        fs::remove_dir(root.join("tmp/data")).unwrap();
        let outcome = outcome(&connection);
        assert_eq!((outcome.ending, outcome.stop_asked), (signalled(9), true));
        assert!(is_freed_by_unmount(&volume));
    });
}
