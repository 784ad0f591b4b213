//! A layer that asks for too much is refused, and one that is deep costs little, under a cap.

use testkit::Cap;

use crate::support::*;

/// The two blocks that end an archive.
const END_BYTES: usize = 1024;

fn capped(cpu_seconds: u64, body: impl FnOnce()) {
    testkit::isolated(|| Cap { memory_mib: 256, cpu_seconds }.run(body));
}

#[test]
fn each_limit_refuses_a_layer() {
    capped(30, || {
        let deep = format!("{}/", "n".repeat(255)).repeat(15);
        let maze = symlink(&format!("{deep}maze"), &"x/../".repeat(800));
        let mut maze = vec![maze, symlink("in", &format!("{deep}maze"))];
        maze.extend((0..400).map(|name| file(&format!("in/{name}"), "")));
        let hidden = |name| file(&format!("a/{}.wh.{name}", "b/".repeat(2000)), "");
        let under_a_file = Vec::from_iter([file("a", "")].into_iter().chain((0..300).map(hidden)));
        let holes = file("a", "262145\n").record("GNU.sparse.major", "1");
        for (entries, cause) in [
            (vec![file(&"a/".repeat(2048), "")], "4095 bytes in a path"),
            (vec![file("a", "").record("x", vec![1; 1 << 20])], "1048576 bytes in an extended"),
            (vec![file("a", "").record("size", "274877906945")], "bytes once decompressed"),
            (vec![holes.record("GNU.sparse.realsize", "1")], "262144 parts in a sparse file"),
            (maze, "bytes of paths to look up"),
            (under_a_file, "bytes of paths to look up"),
        ] {
            assert_fails_for_good(&tar(&entries), cause);
        }

        let laden = tar(&[directory("a").xattr("user.a", vec![0; 1_000_000])]);
        let laden = zstd::encode_all(&laden[..laden.len() - END_BYTES], 1).unwrap();
        assert_fails_for_good(&laden.repeat(10_000), "bytes of directories and whiteouts");

        let window_of_256_mib = b"\x28\xb5\x2f\xfd\x00\x90\x01\x00\x00";
        assert_fails_for_good(window_of_256_mib, "too much memory");
    });
}

/// Were each directory's ancestors looked up for it, here or below, this would take a minute.
#[test]
fn deep_directories_are_settled_in_one_walk() {
    capped(10, || {
        let deep = tar(&[file(&format!("{}file", "d/".repeat(1000)), "")]);
        unpack_all(&[deep.clone(), deep]);
    });
}
