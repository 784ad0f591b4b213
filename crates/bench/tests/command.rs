//! The whole command, at sizes too small to say anything about speed.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

const BENCH: &str = env!("CARGO_BIN_EXE_bench");
const SMALL: &str = "--runs 1 --tasks 2 --many-tasks 4 --batch-tasks 3 --idle-seconds 0.1 \
                     --log-rate 1 --log-seconds 0.1";

/// Its exit code and its tables.
fn bench(binary: &Path, more: &[&str]) -> (Option<i32>, Vec<Value>) {
    let mut command = Command::new(BENCH);
    let output = command.arg(binary).args(SMALL.split(' ')).args(more).output().expect("it runs");
    println!("{}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stdout).expect("it prints JSON");
    (output.status.code(), report["tables"].as_array().expect("it has tables").clone())
}

#[test]
fn every_measure_gives_its_figures() {
    let tentpeg = Path::new(BENCH).with_file_name("tentpeg");
    if !tentpeg.exists() {
        return testkit::skip("needs `tentpeg` to be built");
    }
    if !testkit::is_root() {
        return;
    }
    let (code, tables) = bench(&tentpeg, &[]);
    assert_eq!((code, tables.len()), (Some(0), 5));
    let rows = Vec::from_iter(tables.iter().flat_map(|table| table["rows"].as_array().unwrap()));
    assert!(rows.iter().all(|row| row["value"].is_number()));
    assert!(rows.iter().any(|row| row["figure"] == "lost_lines" && row["met"] == true));
}

#[test]
fn an_agent_that_dies_fails_its_measure_and_meets_no_target() {
    if !testkit::is_root() {
        return;
    }
    let (code, tables) = bench(Path::new("/bin/false"), &["--only", "batch,logs"]);
    assert_eq!((code, tables.len()), (Some(1), 2));
    for table in tables {
        assert!(table["subject"]["failure"].as_str().unwrap().contains("the agent ended"));
        assert!(table["rows"].as_array().unwrap().iter().all(|row| row["met"].is_null()));
    }
}
