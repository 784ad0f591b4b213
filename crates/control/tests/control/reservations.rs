//! Space that is set aside for a namespace, and volumes that were there before.

use control::*;
use model::controller::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::plugins::*;
use crate::site::*;

fn with_team(profiles: &[&str], reserved_mb: u64) -> Site {
    let mut site = Site::new(1, profiles);
    let (description, meta) = Default::default();
    site.command(Command::PutNamespace { name: "team".into(), description, meta });
    let reply = site.command(reserve("team", reserved_mb));
    assert_eq!(site.outcome(&reply).name(), "finished");
    site
}

fn reserve(namespace: &str, size_mb: u64) -> Command {
    Command::Reserve { reservation: reservation("fast", namespace), bytes: size_mb * MIB }
}

fn unreserve(size_mb: Option<u64>) -> Command {
    Command::Unreserve {
        reservation: reservation("fast", "team"),
        bytes: size_mb.map(|it| it * MIB),
    }
}

fn reserved(site: &Site) -> Vec<u64> {
    site.state.storage_pools().map(|pool| pool.reserved_bytes / MIB).collect()
}

fn import(external_id: &str, id: &str, profile: Option<&str>) -> Command {
    let terms = profile
        .map_or(ImportTerms::AsItIs(capability(WRITER)), |it| ImportTerms::Profile(it.into()));
    let (provider, volume) = (provider_key(1), volume_key(id));
    Command::ImportVolume(Box::new(Import {
        provider,
        external_id: external_id.into(),
        volume,
        terms,
    }))
}

fn with_stranger() -> Site {
    let mut site = Site::new(2, &["fast", "slow"]);
    site.plant("stranger", 20);
    site.wait(seconds(66));
    site.work();
    site
}

#[test]
fn a_reservation_past_a_providers_limit_is_refused_but_one_that_is_held_can_grow() {
    testkit::Cap { memory_mib: 256, cpu_seconds: 60 }.run(|| {
        let mut site = Site::new(1, &["fast"]);
        let a_byte =
            |name: &str| Command::Reserve { reservation: reservation("fast", name), bytes: 1 };
        for name in (0..128).map(|number| format!("team{number}")) {
            let (description, meta) = Default::default();
            site.command(Command::PutNamespace { name: name.as_str().into(), description, meta });
            site.command(a_byte(&name));
        }
        says(site.refusal(a_byte("default")), "limit of 128 reservations");
        site.command(a_byte("team0"));
    });
}

#[test]
fn reserved_space_is_the_namespaces_alone_and_comes_back_to_it() {
    let mut site = with_team(&["fast", "quick", "slow"], 70);
    assert_eq!(reserved(&site), [70, 70, 0]);
    says(site.refusal(reserve("default", 31)), "has 30 MiB free and unreserved");
    site.run(keeper("other", 1, "quick", 40));
    says(site.why("other"), "quick (30 MiB free)");

    let mut spec = keeper("db", 1, "fast", 50);
    spec.key.namespace = "team".into();
    site.run(spec.clone());
    site.rest();
    assert_eq!((reserved(&site), site.wanted("other").len()), (vec![20, 20, 0], 0));
    let alloc = site.state.job_allocations(&spec.key).next().unwrap().clone();
    site.command(register(Registration { stopped: true, ..spec.into() }));
    site.finish(&alloc);
    let volume = alloc.grant.claims().next().unwrap().1.clone();
    site.command(Command::DeleteVolume { volume, secrets: Secrets::default() });
    site.rest();
    assert_eq!((reserved(&site), site.wanted("other").len()), (vec![70, 70, 0], 0));

    says(site.refusal(Command::DeleteNamespace { name: "team".into() }), "a reservation");
    says(site.refusal(unreserve(Some(71))), "is only");
    site.command(unreserve(Some(10)));
    site.rest();
    assert!(site.is_granted(&site.only("other")));
}

#[test]
fn a_reservation_of_a_vanished_profile_is_listed_and_holds_nothing() {
    let mut site = with_team(&["fast", "quick"], 70);
    site.command(apply(&["quick"]));
    site.restart_and_rejoin();
    site.work();
    assert!(site.provider().reservations().next().unwrap().is_dormant);
    assert_eq!(reserved(&site), [0]);
    site.command(apply(&["fast"]));
    site.work();
    assert_eq!(reserved(&site), [70]);

    site.command(apply(&[]));
    site.lose(node_id(1));
    site.command(Command::CollectGarbage);
    site.command(unreserve(None));
    assert_eq!(site.provider().reservations().count(), 0);
}

#[test]
fn a_dropped_reservation_fails_if_the_round_finds_no_room() {
    let mut site = with_team(&["fast"], 10);
    site.wait(seconds(66));
    let id = site.command(reserve("default", 90)).operation.unwrap();
    site.resize(1, "ssd", 99);
    site.work();
    says(
        format!("{:?}", site.state.operation_or_successor(id).unwrap().status),
        "no longer has the room",
    );
    assert_eq!(reserved(&site), [10]);
}

#[test]
fn a_volume_that_is_used_as_it_is_goes_back_to_the_list() {
    let mut site = with_stranger();
    says(site.refusal(import("other", "data", None)), "not found");
    site.command(import("stranger", "data", None));
    says(site.refusal(import("stranger", "again", None)), "is already volume \"data\"");
    assert_eq!(site.start(user("db", WRITER)).node, node_id(1));
    site.wait(seconds(66));
    site.work();
    assert!(site.preexisting().is_empty());
    site.end("db");
    site.command(delete("data"));
    assert!(site.errands.is_empty() && site.data().is_none());
    assert_eq!(site.provider().preexisting().collect::<Vec<_>>(), [&site.backing("stranger")]);
}

#[test]
fn a_volume_that_is_imported_under_a_profile_is_checked_and_can_be_destroyed() {
    let mut site = with_stranger();
    let reply = site.command(import("stranger", "data", Some("slow")));
    site.work();
    assert_eq!((site.outcome(&reply).name(), site.preexisting()), ("failed", vec!["stranger"]));
    site.command(import("stranger", "data", Some("fast")));
    site.command(delete("data"));
    site.work();
    assert!(site.volumes.is_empty() && site.preexisting().is_empty());
    site.rest();
    assert_eq!(site.pools()[0], "1 fast 100");
}

#[test]
fn an_import_under_an_instances_id_gives_it_that_volume() {
    let mut site = with_stranger();
    site.command(import("stranger", "db.main.v0.0", Some("fast")));
    site.rest();
    site.start(keeper("db", 1, "fast", 30));
    assert_eq!(site.volumes.keys().collect::<Vec<_>>(), ["stranger"]);
    assert_eq!(site.volume("db.main.v0.0").bytes(), 30 * MIB);
}

#[test]
fn what_an_unanswered_create_may_have_made_cannot_be_imported() {
    let mut site = Site::new(1, &["fast"]);
    site.run(keeper("db", 1, "fast", 10));
    let (node, errand) = site.errand();
    let Ok(Answer::Volume(made)) = site.perform(node, &errand.call) else { panic!() };
    site.wait(seconds(66));
    site.work_on(|_, call| is_round(call));
    says(site.refusal(import(&made.external_id, "data", None)), "is creating");
}
