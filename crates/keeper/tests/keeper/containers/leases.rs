//! A leased container, whose first process is the lease's init.

use std::time::Duration;

use linux::parent_of;
use model::Signal;

use super::*;
use crate::leases::{Held, STUBBORN, await_no_process};
use crate::requests::{ended, exec};

#[test]
fn a_container_dies_with_its_lease_though_its_keeper_is_stopped() {
    with_runc(|node| {
        let lease = Held::new(&node, Duration::from_millis(100));
        let look = "cat /proc/1/comm; ls /proc/1/root/ /proc/1/cwd/ 2>&1 | grep -c denied
            cat /proc/1/mountinfo; kill -KILL 1; kill -STOP 1";
        let launch = lease.over(node.container(1, &format!("{look}\n{STUBBORN}")));
        let (keeper, connection) = lease.during(|| {
            let (pid, connection) = node.start(&launch);
            node.await_output("up");
            let _pipes = exec(&connection, "(setsid sleep 86400 &) >/dev/null 2>&1; exit 4");
            assert_eq!(event(&connection), ended(4, None));
            let keeper = parent_of(pid).unwrap().unwrap();
            send(keeper, Signal::Stop);
            (keeper, connection)
        });
        await_no_process(&launch);
        assert!(lease.has_run_out());
        send(keeper, Signal::Cont);
        let end = outcome(&connection);
        assert_eq!((end.ending, end.lease_ran_out), (signalled(9), true));
        assert_eq!(node.log("stdout.0"), "tentpeg-init\n2\nup\n");
    });
}
