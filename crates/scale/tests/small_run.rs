//! Keeps the load command in step with the server and its protocol.

use std::path::Path;
use std::process::Command;

#[test]
fn a_small_run_measures_each_kind_of_work_and_finds_every_allocation_after_a_restart() {
    let scale = Path::new(env!("CARGO_BIN_EXE_scale"));
    let tentpeg = scale.with_file_name("tentpeg");
    if !tentpeg.exists() {
        return testkit::skip("needs `tentpeg`, which `cargo build` makes");
    }
    testkit::isolated(|| {
        let directory = testkit::scratch().join("run");
        std::fs::create_dir(&directory).unwrap();
        let sizes = "--nodes 10 --allocations 120 --steps 1 --sample 20 --job-size 25";
        let mut command = Command::new(scale);
        command.arg(&tentpeg).arg("--directory").arg(directory).args(sizes.split(' '));
        let output = command.args(["--heartbeat-ms", "100", "--spread"]).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
        for expected in [
            "100 | Place and start",
            "120 | Place ",
            "120 | Status update",
            "120 | Heartbeat",
            "All 120 allocations are still running",
        ] {
            assert!(printed.contains(expected), "no {expected:?} in:\n{printed}");
        }
    });
}
