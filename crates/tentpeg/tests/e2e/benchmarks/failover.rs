//! What the loss of a leader costs.

use testkit::{Etcd, wait_for_ok};

use super::{report, time};
use crate::cluster::servers::{self, leader_of, put_namespace};
use crate::harness::{Agent, Job};

const FAILOVERS: usize = 7;

#[test]
#[ignore = "a benchmark"]
fn writes_resume_soon_after_the_leader_is_killed() {
    testkit::isolated(|| {
        let Some(etcd) = Etcd::start(3) else { return };
        let mut servers = servers::start(&etcd, 3);
        let _node = Agent::client_of(&servers[0]).start();
        let probe = servers[0].launch(&Job::probe("steady"));
        let times = (0..FAILOVERS).map(|_| {
            let leader = leader_of(&servers);
            let mut doomed = servers.remove(leader);
            let pause = time(|| doomed.kill(), || put_namespace(&servers[0], "a").is_ok());
            doomed.restart();
            wait_for_ok("it is back", || doomed.try_get("agent/health"));
            servers.push(doomed);
            pause
        });
        report("from the leader's SIGKILL until a write succeeds", times);
        probe.assert_undisturbed();
    });
}
