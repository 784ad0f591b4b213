//! Creates, growths, destroys and changes of profiles that race, amid faults and crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use control::*;
use fastrand::Rng;
use model::controller::*;
use model::*;
use proptest::prelude::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::invariants;
use crate::plugins::*;
use crate::random::crash_between_batches;
use crate::random_volumes::{check_nodes_are_told, report};
use crate::site::*;

/// Each job has the name of its profile.
const PROFILES: [&str; 3] = ["fast", "quick", "slow"];

/// Calls that the plugin has carried out, and whose answers are still on their way.
type Answers = BTreeMap<ErrandId, Result<Answer, Fault>>;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12,
        max_shrink_iters: 0,
        ..Default::default()
    })]

    #[test]
    fn a_pool_offers_only_space_that_exists_under_a_profile_that_exists(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let (mut site, mut answers) = (Site::new(2, &PROFILES), Answers::new());
        (1..=2).for_each(|number| site.resize(number, "hdd", 60));
        site.restart_and_rejoin();
        site.work();
        // Errands of rounds that may have ended without them. Their answers still come.
let mut given_up = BTreeSet::new();
for _ in 0..250 {
            let (store, now, errands) = (site.store.clone(), site.now, site.errands.clone());
            site.batches.clear();
            act(&mut site, &mut answers, rng);
            if site.now != now || site.state.providers().any(|it| it.trouble().is_some()) {
                given_up.extend(errands.into_keys());
            }
            if rng.u8(..30) == 0 {
                crash_between_batches(&mut site, store, rng);
            }
            invariants::check(&site.state);
            check_nodes_are_told(&site);
            check_offers(&site);
check_rounds(&site, &given_up);
        }
        heal(&mut site);
        check_rest(&site);
    }
}

fn act(site: &mut Site, answers: &mut Answers, rng: &mut Rng) {
    let (name, number) = (PROFILES[rng.usize(..3)], rng.u128(1..=2));
    let is_up = site.sessions.contains_key(&node_id(number));
    let reservation =
        ReservationKey { provider: provider_key(number), ..reservation(name, "default") };
    let command = match rng.u8(..64) {
        0..6 => {
            let spec =
                keeper(name, rng.u32(1..=3), name, 10 * rng.u64(1..=5)).release(rng.u32(..2));
            register(if rng.u8(..4) == 0 { spec.mounting(pool("slow", 10), WRITER) } else { spec })
        }
        6..9 => stop(name, rng.bool()),
        9..14 => match rng.choice(site.state.volumes(..).collect::<Vec<_>>()) {
            Some(volume) => delete(&volume.spec.key.id),
            None => return,
        },
        14 | 15 => apply(&PROFILES.into_iter().filter(|_| rng.u8(..4) > 0).collect::<Vec<_>>()),
        16 => Command::Reserve { reservation, bytes: rng.u64(1..40) * MIB },
        17 => Command::Unreserve { reservation, bytes: None },
        18 => Command::CollectGarbage,
        19 | 20 => return site.join(large_node(number)),
        21 if rng.bool() => return site.lose(node_id(number)),
        22 if is_up && rng.bool() => return site.serve(number, ailing(provider(number))),
        22..25 if is_up => return site.serve(number, provider(number)),
        25..29 => {
            return site.wait(Duration::from_millis([200, 200, 3000, 40_000][rng.usize(..4)]));
        }
        29..36 if is_up => return report(site, node_id(number), rng),
        _ => return answer(site, answers, rng),
    };
    drop(site.try_command(command));
}

fn answer(site: &mut Site, answers: &mut Answers, rng: &mut Rng) {
    let Some((node, errand)) = rng.choice(site.errands.values()).cloned() else { return };
    let injected = |code| Err(Fault::new(code, "injected"));
    if let Some(result) = answers.remove(&errand.id) {
        return site
            .answer(errand.id, if rng.u8(..8) == 0 { injected(Code::TimedOut) } else { result });
    }
    let is_made = matches!(&*errand.call, Call::Create { name, .. } if site.volumes.contains_key(&format!("id-{name}")));
    match rng.u8(..16) {
        0 => return site.answer(errand.id, injected(Code::NotSent)),
        1 if matches!(*errand.call, Call::Create { .. }) && !is_made => {
            return site.answer(errand.id, injected(Code::Exhausted));
        }
        _ => {}
    }
    let result = site.perform(node, &errand.call);
    assert!(result.is_ok(), "a disk is over-committed: {:?}", errand.call);
    if rng.bool() {
        answers.insert(errand.id, result);
    } else {
        site.answer(errand.id, result);
    }
}

fn true_free(site: &Site, node: NodeId, profile_name: &str) -> u64 {
    site.free(&(node, profile(profile_name).parameters["disk"].clone()))
}

fn check_offers(site: &Site) {
    for pool in site.state.storage_pools() {
        assert!(site.state.profile(pool.profile).is_some(), "{pool:?} is of a dead profile");
        assert!(
            pool.free_bytes <= true_free(site, pool.provider.key.node, pool.profile),
            "{pool:?}"
        );
    }
}

fn check_rounds(site: &Site, given_up: &BTreeSet<ErrandId>) {
    let mut asked = BTreeSet::new();
    for (node, errand) in
        site.errands.values().filter(|(_, it)| is_round(&it.call) && !given_up.contains(&it.id))
    {
        assert!(asked.insert(format!("{node} {:?}", errand.call)), "two rounds overlap");
    }
}

/// Every fault ends, and all that is told to stop does.
fn heal(site: &mut Site) {
    for number in 1..=2 {
        site.join(large_node(number));
        site.serve(number, provider(number));
    }
    loop {
        let state = site.state.clone();
        let stopping = state.allocations(..).filter(|it| it.holds_resources() && !it.is_wanted());
        stopping.for_each(|alloc| site.report(alloc, Phase::Complete));
        let released = ClaimStatus { phase: ClaimPhase::Released, ..Default::default() };
        for claim in (1..=2).flat_map(|number| state.node_claims(node_id(number))) {
            site.report_claims(claim.node, claim.id.alloc, &released);
        }
        site.work();
        site.wait(seconds(300));
        site.rest();
        if site.state.index() == state.index() {
            return;
        }
    }
}

fn check_rest(site: &Site) {
    let state = &site.state;
    let all = (1..=2).flat_map(|number| state.profiles().map(move |it| (number, &it.name)));
    let free =
        all.map(|(number, name)| (number, name, true_free(site, node_id(number), name) / MIB));
    let free =
        free.filter(|it| it.2 > 0).map(|(number, name, free)| format!("{number} {name} {free}"));
    assert_eq!(site.pools(), free.collect::<Vec<_>>());
    let listed: BTreeSet<_> = state.volumes(..).map(|volume| volume.handle().unwrap().id).collect();
    assert!(listed.iter().eq(site.volumes.keys()));
    for operation in state.operations(..).filter(|it| !it.status.has_ended()) {
        let status = format!("{:?}", operation.status);
        assert!(
            status.contains("it needs") || status.contains("no longer exists"),
            "{operation:?}"
        );
    }
    for alloc in state.allocations(..).filter(|alloc| alloc.is_wanted()) {
        assert!(site.assigned.contains_key(&alloc.id) && site.is_granted(alloc));
    }
    // A new leader looks at everything, and so would find what this one has slept through.
    let mut core = Core::new(state.clone(), Config::default(), 0, site.now);
    (0..10).for_each(|_| core.tick(site.now));
    let again = core.take_output().state;
    assert!(again.allocations(..).eq(state.allocations(..)));
    assert_eq!(again.operations(..).count(), state.operations(..).count());
}
