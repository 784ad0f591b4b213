//! Saved images.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use oci::archive::{Archive, Error};
use oci::layer;
use serde_json::{Value, json};

use crate::support::*;

fn open(bytes: &[u8]) -> Result<Archive, Error> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    Archive::open(file, &std::env::temp_dir(), &|| true)
}

/// The configuration and then each layer.
fn load(entries: &[Entry], name: &str, architecture: &str) -> Result<Vec<String>, Error> {
    let archive = open(&tar(entries))?;
    let saved = archive.image(|it| it == name, architecture)?;
    let layers =
        saved.layers.iter().map(|layer| std::io::read_to_string(archive.read(*layer)).unwrap());
    Ok([String::from_utf8(saved.config).unwrap()].into_iter().chain(layers).collect())
}

#[track_caller]
fn assert_fails<T>(result: Result<T, Error>, cause: &str) {
    let error = result.map(drop).unwrap_err();
    assert!(error.to_string().contains(cause) && !error.may_pass(), "{cause}: {error}");
}

/// Adds a blob, and returns its descriptor.
fn blob(entries: &mut Vec<Entry>, content: impl ToString) -> Value {
    let digest = sha256(content.to_string().as_bytes());
    entries.push(file(&format!("./blobs/{}", digest.replace(':', "/")), content.to_string()));
    json!({ "digest": digest })
}

#[test]
fn what_skopeo_saves_is_loaded() {
    testkit::isolated(|| {
        let Some(image) = testimage::Image::empty() else { return };
        let add = |root: &Path, names: [&str; 2]| {
            names.iter().for_each(|it| fs::write(root.join(it), it).unwrap())
        };
        let image = image.layer(|root| add(root, ["a", "b"])).layer(|root| {
            add(root, ["b", "c"]);
            fs::remove_file(root.join("a")).unwrap();
        });
        // Unpacked afresh, so that its times are as coarse as the archive's.
        let image = image.config(&["--config.user=7"]);
        let name = "localhost/app:1";
        for (transport, flags) in [
            ("docker-archive", &[][..]),
            ("oci-archive", &[]),
            ("oci-archive", &["--dest-compress-format=zstd"]),
        ] {
            let path = new_directory().join("saved.tar");
            image.copy_to(&format!("{transport}:{}:{name}", path.display()), flags);
            let plain = fs::read(&path).unwrap();
            for bytes in [gzip(&plain), plain] {
                let archive = open(&bytes).unwrap();
                assert_fails(archive.image(|_| false, "amd64"), name);
                let saved = archive.image(|it| it == name, "amd64").unwrap();
                let config: Value = serde_json::from_slice(&saved.config).unwrap();
                assert_eq!(config["config"]["User"], "7");
                let layers = [new_directory(), new_directory()];
                let unpack =
                    |(member, layer)| layer::unpack(archive.read(member), layer).unwrap().diff_id;
                let diff_ids: Vec<_> = saved
                    .layers
                    .into_iter()
                    .zip(layers.iter().map(AsRef::as_ref))
                    .map(unpack)
                    .collect();
                assert_eq!(json!(diff_ids), config["rootfs"]["diff_ids"]);
                assert_same(&listing(&mount_overlay(&layers)), &listing(&image.root()));
            }
        }
    });
}

#[test]
fn dockers_catalog_names_files_of_the_archive_alone() {
    let host_file = tempfile::NamedTempFile::new().unwrap();
    let host_file = host_file.path().to_str().unwrap();
    let image =
        |name, layers: &[&str]| json!({ "Config": "c.json", "RepoTags": [name], "Layers": layers });
    let images = json!([
        image("old:1", &["1/layer.tar", "2/layer.tar", "3/layer.tar"]),
        image("new:1", &["blobs/sha256/4"]),
        image("absolute:1", &[host_file]),
        image("linked:1", &["out"]),
        image("looped:1", &["loop"]),
    ]);
    let entries = [
        file("1/layer.tar", "one"),
        symlink("2/layer.tar", "../1/layer.tar"),
        hard_link("3/layer.tar", "1/layer.tar"),
        file("blobs/sha256/4", "four"),
        symlink("out", host_file),
        symlink("loop", "loop"),
        file("c.json", "config"),
        file("manifest.json", images.to_string()),
    ];
    assert_eq!(load(&entries, "old:1", "amd64").unwrap(), ["config", "one", "one", "one"]);
    assert_eq!(load(&entries, "new:1", "amd64").unwrap(), ["config", "four"]);
    for name in ["absolute:1", "linked:1", "looped:1"] {
        assert_fails(load(&entries, name, "amd64"), "the archive lacks");
    }

    let untagged = r#"[{ "Config": "c.json", "RepoTags": null, "Layers": [] }]"#;
    let entries = [file("c.json", "config"), file("manifest.json", untagged)];
    assert_eq!(load(&entries, "any:1", "amd64").unwrap(), ["config"]);
}

#[test]
fn an_index_leads_to_the_platform_that_was_saved() {
    let mut entries = Vec::new();
    let mut manifests = vec![
        json!({ "digest": "sha256:0", "platform": { "os": "linux", "architecture": "amd64" } }),
    ];
    for (os, architecture) in [("windows", "amd64"), ("linux", "arm64"), ("linux", "amd64")] {
        let config = blob(&mut entries, format!("{os}/{architecture}"));
        let manifest = json!({ "config": config, "layers": [blob(&mut entries, "layer")] });
        let mut descriptor = blob(&mut entries, manifest);
        descriptor["platform"] = json!({ "os": os, "architecture": architecture });
        manifests.push(descriptor);
    }
    let mut index = blob(&mut entries, json!({ "manifests": manifests }));
    index["annotations"] = json!({ "io.containerd.image.name": "app:1" });
    entries.push(file("index.json", json!({ "manifests": [index] }).to_string()));

    assert_eq!(load(&entries, "app:1", "amd64").unwrap(), ["linux/amd64", "layer"]);
    assert_fails(load(&entries, "app:1", "riscv64"), "for linux/riscv64");
    assert_fails(load(&entries, "app:2", "amd64"), "its names are [\"app:1\"]");

    let mut nested = entries.clone();
    let deep = (0..4).fold(index, |inner, _| blob(&mut nested, json!({ "manifests": [inner] })));
    nested.push(file("index.json", json!({ "manifests": [deep] }).to_string()));
    assert_fails(load(&nested, "app:1", "amd64"), "nests more than 4 indexes");

    entries.push(file(&format!("blobs/{}", sha256(b"linux/amd64").replace(':', "/")), "forged"));
    assert_fails(load(&entries, "app:1", "amd64"), "its digest is sha256:");
}

#[test]
fn a_layout_may_hold_other_things_beside_its_image() {
    let mut entries = Vec::new();
    let mut notes = blob(&mut entries, "<component/>");
    notes["mediaType"] = json!("application/xml");
    let manifest = json!({ "config": blob(&mut entries, "config"), "layers": [] });
    let listed = json!({ "manifests": [notes, blob(&mut entries, manifest)] });
    let nested = json!({ "manifests": [blob(&mut entries, &listed)] });
    let foreign =
        json!({ "digest": "sha256:0", "platform": { "os": "linux", "architecture": "mips" } });
    let dead_end = blob(&mut entries, json!({ "manifests": [foreign] }));
    let both = json!({ "manifests": [dead_end, nested["manifests"][0]] });
    let past_a_dead_end = json!({ "manifests": [blob(&mut entries, both)] });
    for index in [listed, nested, past_a_dead_end] {
        let entries = [&entries[..], &[file("index.json", index.to_string())]].concat();
        assert_eq!(load(&entries, "app:1", "amd64").unwrap(), ["config"]);
    }
}

#[test]
fn what_is_no_saved_image_is_refused() {
    testkit::Cap { memory_mib: 128, cpu_seconds: 30 }.run(|| {
        assert_fails(load(&[file("bin/sh", "")], "app:1", "amd64"), "it holds no saved image");
        assert_fails(
            load(&[file("manifest.json", "{")], "app:1", "amd64"),
            "\"manifest.json\" is invalid",
        );
        assert_fails(
            load(&[file("index.json", vec![b' '; 9 << 20])], "a", "amd64"),
            "more than 8388608 bytes",
        );
        let many = vec![
            json!({ "digest": "a", "annotations": { "io.containerd.image.name": "a:1" } });
            1025
        ];
        for catalog in [
            file(
                "manifest.json",
                json!([{ "Config": "a", "Layers": vec!["a"; 1025] }]).to_string(),
            ),
            file("index.json", json!({ "manifests": many }).to_string()),
        ] {
            assert_fails(
                load(&[file("a", ""), catalog], "a:1", "amd64"),
                "more than 1024 layers or",
            );
        }
        assert_fails(open(&tar(&[file("a", [1; 9000])])[..5000]), "ends in the middle of an entry");
        assert_fails(open(&tar(&vec![directory("a"); 8193])), "more than 16384 entries");
        let here = File::open(".").unwrap();
        assert_fails(Archive::open(here, ".".as_ref(), &|| true), "not a regular file");
    });
}

#[test]
fn expanding_an_archive_can_be_given_up_midway() {
    let mut compressed = tempfile::tempfile().unwrap();
    compressed.write_all(&gzip(&tar(&[file("a", vec![0; 4 << 20])]))).unwrap();
    let turns = std::cell::Cell::new(0);
    let may_go_on = || turns.replace(turns.get() + 1) < 2;
    let outcome = Archive::open(compressed, &std::env::temp_dir(), &may_go_on);
    assert!(matches!(outcome, Err(Error::GivenUp)));
}
