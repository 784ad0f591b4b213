//! The agent, and then the keeper, is killed at every point of a task's life, a container's and a
//! volume's, on the real kernel.

mod agent;
mod backend;
mod container;
mod keeper;
mod late_spawn;
mod life;
mod mid_call;
mod pools;
mod stage;
mod witness;

use std::process::Command;

/// The features of every package that goes into the workspace by these kinds of dependency.
fn features(edges: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["tree", "--workspace", "--frozen", "--format", "{p} {f}", "--edges", edges]);
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn only_a_build_for_tests_has_crash_points() {
    assert!(features("normal,build,dev").contains("crash-points"));
    assert!(!features("normal,build").contains("crash-points"));
}
