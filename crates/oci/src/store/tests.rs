use std::time::Duration;

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

fn add<'a>(store: &'a Store, name: &str, layers: &[&str]) -> Held<'a> {
    let layers = Vec::from_iter(layers.iter().map(|layer| Digest::of(layer.as_bytes())));
    for key in &layers {
        store.add_layer(store.draft().unwrap(), key).unwrap();
    }
    let (id, config) = (Digest::of(name.as_bytes()), ImageConfig::default());
    let image = store
        .hold(Record { name: name.into(), manifest: None, id, layers, config })
        .unwrap()
        .unwrap();
    store.name(&image).unwrap();
    image
}

fn count(store: &Store, directory: &str) -> usize {
    names_in(&store.root.join(directory)).unwrap().len()
}

#[test]
fn only_what_nothing_has_used_for_the_delay_is_collected() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::new(directory.path());
    store.pin("task", &add(&store, "pinned", &["base", "a"])).unwrap();
    drop(add(&store, "unused", &["base", "b"]));
    let in_flight = add(&store, "held", &["c"]);
    let draft = store.draft().unwrap();

    assert!(store.collect(HOUR).unwrap().is_some_and(|soon| soon <= HOUR));
    assert_eq!(count(&store, LAYERS), 4);
    assert_eq!(store.collect(Duration::ZERO).unwrap(), None);
    assert_eq!(count(&store, LAYERS), 3);
    assert!(store.hold_named("unused").unwrap().is_none());
    assert!(store.pinned("task").unwrap().is_some() && draft.path.exists());

    // As after a crash: only the disk is left.
    std::mem::forget((in_flight, draft));
    let store = Store::new(directory.path());
    store.collect(Duration::ZERO).unwrap();
    assert_eq!([LAYERS, NAMES, SCRATCH].map(|it| count(&store, it)), [2, 1, 0]);
    store.unpin("task").unwrap();
    store.collect(Duration::ZERO).unwrap();
    assert_eq!([LAYERS, NAMES, PINS, SCRATCH].map(|it| count(&store, it)), [0; 4]);
}

#[test]
fn nothing_is_collected_while_a_pin_cannot_be_read() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::new(directory.path());
    drop(add(&store, "image", &["a"]));
    fs::write(store.pin_path("task").unwrap(), "{").unwrap();

    let error = store.collect(Duration::ZERO).unwrap_err();
    assert!(error.to_string().contains("pins/task"), "{error}");
    assert_eq!(count(&store, LAYERS), 1);
    store.unpin("task").unwrap();
    store.collect(Duration::ZERO).unwrap();
    assert_eq!(count(&store, LAYERS), 0);
}

#[test]
fn the_first_format_is_read_and_an_image_without_a_layer_is_not_whole() {
    let directory = tempfile::tempdir().unwrap();
    let hex = "ab".repeat(32);
    let layer = directory.path().join("v1/layers").join(&hex);
    fs::create_dir_all(&layer).unwrap();
    fs::create_dir(directory.path().join("v1/pins")).unwrap();
    let pin = format!(
        r#"{{"name":"registry.test/app:1","manifest":"sha256:{hex}",
        "id":"sha256:{hex}","layers":["sha256:{hex}"],
        "config":{{"entrypoint":["/init"],"command":["run"],"env":["A=b"],"user":"app",
        "working_dir":"/srv","stop_signal":"SIGQUIT","volumes":["/data"]}}}}"#
    );
    fs::write(directory.path().join("v1/pins/task"), pin).unwrap();

    let store = Store::new(directory.path());
    let config = ImageConfig {
        entrypoint: vec!["/init".into()],
        command: vec!["run".into()],
        env: vec!["A=b".into()],
        user: Some("app".into()),
        working_dir: Some("/srv".into()),
        stop_signal: Some("SIGQUIT".into()),
        volumes: vec!["/data".into()],
    };
    let expected = Image { id: format!("sha256:{hex}"), layers: vec![layer.clone()], config };
    assert_eq!(store.pinned("task").unwrap(), Some(expected));
    fs::remove_dir(layer).unwrap();
    assert_eq!(store.pinned("task").unwrap(), None);
    assert!(store.pinned("../pins/task").is_err());
}
