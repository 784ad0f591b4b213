//! The agent or the server dies while a pool volume is created, grown or destroyed, or its pool is
//! measured. After each act the backend has exactly the volumes that Tentpeg lists, and the pool
//! equals the backend's free space.

use node::crash::{STRUCK, VARIABLE};
use testkit::{is_alive, wait_for_ok};
use testplugin::{Fault, Method};

use super::stage::{at_length, filter, is_chosen};
use crate::pools::site::*;

const PROFILE: &str = "default";

#[derive(Clone, Copy, PartialEq)]
enum Act {
    Create,
    Grow,
    Destroy,
}

/// The round in question is the one that follows the destroy.
const CALLS: [(Method, Act); 5] = [
    (Method::Create, Act::Create),
    (Method::Expand, Act::Grow),
    (Method::Delete, Act::Destroy),
    (Method::Capacity, Act::Destroy),
    (Method::ListVolumes, Act::Destroy),
];

/// A create, an attach, an expansion, a detach and a delete, and a round's two before and after.
const LEAST_ERRANDS: usize = 9;

#[test]
fn the_agent_dies_before_and_after_each_errand_on_local() {
    at_length(|| {
        let Some(mut site) = Site::local("") else { return };
        for side in ["before", "after"] {
            for errand in 1.. {
                let order = format!("agent:{side}-errand:{errand}:kill");
                let has_died = is_chosen(&format!("pool:{order}")) && {
                    site.node.set_env(VARIABLE, &order);
                    site.node.kill();
                    site.node.respawn();
                    site.node.set_env(VARIABLE, "");
                    let doomed = site.node.process.pid();
                    live(&mut site, &format!("{side}{errand}"), &mut |_, _| (), &mut |_, _| ());
                    host::kill(site.node.process.pid());
                    let _ended = site.node.process.wait();
                    let has_died = site.node.process.pid() != doomed;
                    site.node.restart();
                    has_died
                };
                assert!(has_died || errand > LEAST_ERRANDS || filter().is_some(), "{order}");
                if !has_died && (filter().is_none() || errand > 3 * LEAST_ERRANDS) {
                    break;
                }
            }
        }
    });
}

#[test]
fn the_agent_dies_during_each_call() {
    at_length(|| die_during_each_call("agent", Site::restart_node));
}

#[test]
fn the_server_dies_during_each_call() {
    at_length(|| die_during_each_call("server", Site::restart_server));
}

fn die_during_each_call(victim: &str, restart: fn(&mut Site)) {
    let Some(mut site) = Site::strict(PROFILE) else { return };
    for (method, when) in CALLS {
        let faults = [("before", Fault::hang_before(method)), ("after", Fault::hang_after(method))];
        for (side, fault) in faults {
            if !is_chosen(&format!("pool:{victim}:{method:?}:{side}")) {
                continue;
            }
            let hang = std::cell::OnceCell::new();
            let mut prepare = |act, site: &mut Site| {
                if act == when {
                    hang.get_or_init(|| site.plugin().inject(fault.clone().once()));
                }
            };
            let mut strike = |act, site: &mut Site| {
                let Some(hang) = hang.get().filter(|_| act == when) else { return };
                hang.wait_until_hit();
                restart(site);
                hang.release();
            };
            live(&mut site, &format!("{method:?}_{side}"), &mut prepare, &mut strike);
        }
    }
}

type Meddler<'a> = &'a mut dyn FnMut(Act, &mut Site);

/// `prepare` is called before each act, and `strike` once the server has taken the order.
fn live(site: &mut Site, job: &str, prepare: Meddler, strike: Meddler) {
    let id = volume_of(job, 0);
    let path = format!("volume/csi/{id}");
    for (act, size) in [(Act::Create, 32), (Act::Grow, 48)] {
        prepare(act, site);
        site.server.submit(&pool_job(job, PROFILE, size));
        strike(act, site);
        wait(site, "the instance runs on a volume of its size", |site| {
            let allocs = site.list(&format!("job/{job}/allocations"));
            let statuses = allocs.iter().map(|alloc| alloc["ClientStatus"].as_str());
            equal(statuses.collect(), vec![Some("running")])?;
            equal(site.backend().into_values().collect(), vec![size << 20])?;
            site.is_at_rest(&[PROFILE])
        });
    }
    wait_for_rows(&site.server.wait_for_alloc(job, "running"), &format!("{job}0\n"));
    site.server.delete(&format!("job/{job}?purge=true"));
    wait(site, "the volume is released", |site| is_released(site.server.try_get(&path)?));

    prepare(Act::Destroy, site);
    let _command = site.start_deleting(&id);
    wait(site, "the server has taken the order", |site| match site.server.try_get(&path) {
        Ok(volume) => equal(volume["State"].as_str(), Some("deleting")),
        Err(_) => Ok(()),
    });
    strike(Act::Destroy, site);
    wait(site, "the volume is gone", |site| {
        equal(site.volume_ids(), vec![]).and_then(|()| site.is_at_rest(&[PROFILE]))
    });
    let failed = site.list("storage/operations?status=failed");
    assert!(failed.is_empty(), "{failed:#?}");
}

/// Polls `probe`, and meanwhile starts the agent again if it dies as it was ordered to.
#[track_caller]
fn wait(site: &mut Site, what: &str, probe: impl Fn(&Site) -> Result<(), String>) {
    wait_for_ok(what, || {
        if !is_alive(site.node.process.pid()) {
            assert!(site.node.process.output().contains(STRUCK), "the agent died unasked");
            let _ended = site.node.process.wait();
            site.node.respawn();
            site.node.forget_earlier_runs(2);
        }
        probe(site)
    });
}
