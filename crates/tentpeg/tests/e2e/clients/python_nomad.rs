//! The python-nomad library does its everyday work against Tentpeg.

use testkit::isolated;

use crate::harness::*;

#[test]
fn python_nomad_runs_reads_and_stops_a_job() {
    isolated(|| {
        let Some(python) = Program::python_nomad() else { return };
        let agent = Agent::both().start();
        let script = agent.client(&python).stdin(include_str!("python_nomad.py"));
        assert_eq!(script.run(&["-"]).succeeds(), "done\n");
        wait_until_no_task_is_left();
    });
}
