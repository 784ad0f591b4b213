use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use tempfile::TempDir;

use super::*;
use crate::{MAX_BATCH_BYTES, MAX_BATCH_KEYS, set_aside};

fn place() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("server/state.db");
    (directory, path)
}

fn put(key: &str, value: impl Into<Vec<u8>>) -> Batch {
    vec![(key.to_owned(), Some(value.into()))]
}

fn read(path: &Path) -> Result<Vec<(String, Vec<u8>)>, Error> {
    Store::open(path)?.load()
}

/// Leaves three commits behind: in the database after a clean close, otherwise in the log.
fn fill(path: &Path, close_cleanly: bool) {
    let mut store = Store::open(path).unwrap();
    for key in ["a", "b", "c"] {
        store.commit(&[put(key, key.repeat(3000))]).unwrap();
    }
    if close_cleanly {
        store.load().unwrap();
    }
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn garble_a_value(bytes: &mut [u8]) {
    let at = bytes.windows(64).position(|window| window == [b'b'; 64]).unwrap();
    bytes[at + 32] ^= 1;
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(16))]

    #[test]
    fn it_reads_back_as_a_map_would(
        batches in prop::collection::vec(
            prop::collection::vec(("[ab\0é]{0,2}", any::<Option<Vec<u8>>>()), 0..8), 0..8),
    ) {
        let (_directory, path) = place();
        for group in batches.chunks(3) {
            Store::open(&path).unwrap().commit(group).unwrap();
        }
        let last: BTreeMap<_, _> = batches.into_iter().flatten().collect();
        let present = last.into_iter().filter_map(|(key, value)| Some((key, value?)));
        prop_assert_eq!(read(&path).unwrap(), present.collect::<Vec<_>>());
    }
}

#[test]
fn damage_is_reported_until_the_store_is_set_aside() {
    fn log(path: &Path) -> PathBuf {
        files::with_suffix(path, files::LOG_SUFFIX)
    }
    type Damage = fn(&Path);
    let cases: [(&str, bool, Damage); 10] = [
        ("emptied", true, |path| edit(path, Vec::clear)),
        ("emptied beside its log", false, |path| edit(path, Vec::clear)),
        ("truncated", true, |path| edit(path, |bytes| bytes.truncate(bytes.len() / 2))),
        ("overwritten", true, |path| edit(path, |bytes| bytes.fill(b'x'))),
        ("one bit flipped", true, |path| edit(path, |bytes| garble_a_value(bytes))),
        ("another program's", true, |path| edit(path, |bytes| bytes[68..72].fill(0))),
        ("deleted beside its log", false, |path| fs::remove_file(path).unwrap()),
        ("deleted", true, |path| fs::remove_file(path).unwrap()),
        ("log deleted", false, |path| fs::remove_file(log(path)).unwrap()),
        ("log garbled", false, |path| edit(&log(path), |bytes| garble_a_value(bytes))),
    ];
    for (name, close_cleanly, damage) in cases {
        let (_directory, path) = place();
        fill(&path, close_cleanly);
        damage(&path);
        let evidence = fs::read(&path).ok();
        for _ in 0..2 {
            let result = read(&path).map(|pairs| pairs.len());
            assert!(matches!(result, Err(Error::Damaged { .. })), "{name}: {result:?}");
        }
        assert_eq!(fs::read(set_aside(&path).unwrap()).ok(), evidence, "{name}");
        assert_eq!(read(&path).unwrap(), [], "{name}");
    }
}

#[test]
fn an_index_that_disagrees_with_its_rows_is_damage() {
    let (_directory, path) = place();
    let mut store = Store::open(&path).unwrap();
    store.commit(&[put("needle", "1")]).unwrap();
    store.load().unwrap();
    drop(store);
    // The index's page comes after the table's.
    edit(&path, |bytes| {
        let at = bytes.windows(6).rposition(|window| window == b"needle").unwrap();
        bytes[at] = b'm';
    });
    let error = read(&path).unwrap_err();
    assert!(matches!(&error, Error::Damaged { reason, .. } if reason.contains("index")), "{error}");
}

#[test]
fn a_store_of_the_first_layout_is_rearranged_whole_or_not_at_all() {
    let (_directory, path) = place();
    files::create_parents(&path).unwrap();
    fs::write(&path, testkit::sample("state-v4.db")).unwrap();
    let is_first = |store: &Store| store.connection.prepare("SELECT rowid FROM pairs").is_err();
    let mut store = Store::open(&path).unwrap();
    store.commit(&[put("large", vec![1; 500_000]), put("k", "1"), put("k", "2")]).unwrap();
    let before = store.load().unwrap();

    // There is room for the log's copy of the rows, and not for the database's.
    assert!(store.rearrange_within(750_000).is_err() && is_first(&store));

    store.connection.execute_batch("PRAGMA max_page_count = 1").unwrap();
    assert!(matches!(store.rearrange(), Err(Error::Full { .. })));
    assert!(is_first(&store) && store.load().unwrap() == before);

    store.connection.execute_batch("PRAGMA max_page_count = 10000").unwrap();
    store.rearrange().unwrap();
    drop(store);
    let mut store = Store::open(&path).unwrap();
    assert!(!is_first(&store) && store.load().unwrap() == before);
    store.rearrange().unwrap();

    // This is how the releases that made the first layout write, should one be gone back to.
    let replace = "INSERT OR REPLACE INTO pairs VALUES ('k', x'33', ?1)";
    store.connection.execute(replace, [checksum("k", b"3")]).unwrap();
    let after = store.load().unwrap();
    assert!(after.len() == before.len() && after.contains(&("k".into(), "3".into())));
}

#[test]
fn setting_aside_twice_keeps_both_copies() {
    let (_directory, path) = place();
    let copies = [(); 2].map(|()| {
        fill(&path, false);
        set_aside(&path).unwrap()
    });
    assert_ne!(copies[0], copies[1]);
    assert!(copies.iter().all(|copy| read(copy).unwrap().len() == 3));
}

#[test]
fn a_newer_format_is_not_damage() {
    let (_directory, path) = place();
    Store::open(&path).unwrap().connection.execute_batch("PRAGMA user_version = 2").unwrap();
    assert!(matches!(read(&path), Err(Error::NewerFormat { found: 2, .. })));
}

#[test]
fn an_open_store_is_exclusive_private_and_synced() {
    let (_directory, path) = place();
    let mut store = Store::open(&path).unwrap();
    assert!(matches!(read(&path), Err(Error::InUse { .. })));
    store.commit(&[put("a", "1")]).unwrap();
    for file in fs::read_dir(path.parent().unwrap()).unwrap() {
        assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(store.connection.pragma_query_one(None, "journal_mode"), Ok("wal".to_owned()));
    assert_eq!(store.connection.pragma_query_one(None, "synchronous"), Ok(2));
}

#[test]
fn an_oversized_batch_fails_its_whole_group() {
    let (_directory, path) = place();
    let mut store = Store::open(&path).unwrap();
    let keys = |count| (0..count).map(|key: usize| (key.to_string(), None)).collect::<Batch>();
    for batch in [keys(MAX_BATCH_KEYS + 1), put("k", vec![0; MAX_BATCH_BYTES])] {
        assert!(matches!(store.commit(&[put("a", "1"), batch]), Err(Error::TooLarge { .. })));
    }
    assert_eq!(store.load().unwrap(), []);
    store.commit(&[keys(MAX_BATCH_KEYS), put("k", vec![0; MAX_BATCH_BYTES - 1])]).unwrap();
}

#[test]
fn a_commit_that_found_no_room_changes_nothing_and_works_later() {
    let (_directory, path) = place();
    let mut store = Store::open(&path).unwrap();
    let group = [put("small", "1"), put("large", vec![0; 100_000])];
    store.connection.execute_batch("PRAGMA max_page_count = 8").unwrap();
    assert!(matches!(store.commit(&group), Err(Error::Full { .. })));
    assert_eq!(store.load().unwrap(), []);
    store.connection.execute_batch("PRAGMA max_page_count = 1000").unwrap();
    store.commit(&group).unwrap();
    drop(store);
    assert_eq!(read(&path).unwrap().len(), 2);
}
