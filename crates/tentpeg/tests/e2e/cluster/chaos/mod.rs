//! A whole cluster under a seeded schedule of kills, pauses and partitions, while clients submit
//! jobs and a leased task writes to a shared volume. The clock paces the faults, and judges nothing.

mod aftermath;
mod cast;
mod client;
mod faults;
mod network;
mod schedule;
mod writer;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{env, thread};

use fastrand::Rng;
use reqwest::Method;
use serde_json::json;
use testkit::{Isolation, PATIENCE, wait_for, wait_for_ok, wait_until};

use self::cast::{Cluster, DISK};
use self::client::{Clients, Record};
use self::faults::{Fault, Kind};
use self::network::{COUNT, Host, Role};
use self::schedule::Round;
use self::writer::History;
use crate::harness::{Agent, Job, Volume};

/// About the most jobs that one steady client submits, however long the run.
const JOBS_PER_CLIENT: u32 = 3_000;
const QUICKEST_PACE: Duration = Duration::from_millis(100);

#[test]
fn no_write_is_lost_no_two_write_at_once_and_all_converges() {
    let seed = setting("TENTPEG_TEST_CHAOS_SEED", 1);
    let length = Duration::from_secs(setting("TENTPEG_TEST_CHAOS_SECONDS", 0));
    Isolation::default().deadline(2 * length + 15 * PATIENCE).run(|| {
        let Some(mut cluster) = Cluster::start() else { return };
        let mut rng = Rng::with_seed(seed);
        let rounds = schedule::deal(&mut rng, length);
        println!("seed {seed}: {} rounds", rounds.len());
        let data = start_the_writer(&cluster.servers[0]);
        let pace = QUICKEST_PACE.max(length / JOBS_PER_CLIENT);
        let mut clients = Clients::start(rng, &cluster.servers, pace);

        let mut struck = lose_the_leader_and_the_writer(&mut cluster, &mut clients);
        struck.extend(depose_a_busy_leader(&mut cluster, &mut clients));
        let start = Instant::now();
        for round in &rounds {
            struck.extend(play(&mut cluster, &mut clients, round, start));
            History::read().check_one_at_a_time().unwrap();
            assert!(!clients.have_failed(), "a client has failed");
        }
        println!("{:.1?}: the faults are over", start.elapsed());

        let records = clients.finish();
        let jobs = aftermath::wait_for_convergence(&cluster);
        records.iter().try_for_each(|record| record.check(&jobs)).unwrap();
        writer::wait_for_a_row(|_| true);
        aftermath::stop_everything(&cluster.servers[0], &data);
        let history = History::read();
        history.check_one_at_a_time().unwrap();
        history.check_none_is_lost(&aftermath::read_rows(&cluster.servers[0], &data)).unwrap();
        aftermath::stop_everything(&cluster.servers[0], &data);
        aftermath::assert_nothing_leaks(cluster);
        assert_it_was_eventful(&struck, &records, &history);
    });
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
}

/// Here and in [`submit`], a busy machine may depose the leader with no fault's help.
fn start_the_writer(server: &Agent) -> Volume {
    let data = Volume::local("data").with(&format!("parameters {{ disk = {DISK:?} }}"));
    server.wait_for_plugin("local", COUNT as u64);
    wait_for_ok("the volume is created", || {
        let outcome = server.cli(&["volume", "create", &data.file()]);
        if outcome.status.success() { Ok(()) } else { Err(outcome.stderr) }
    });
    submit(server, &writer::job(&data));
    data
}

#[track_caller]
fn submit(server: &Agent, job: &Job) {
    wait_for_ok("the job is submitted", || {
        let request = server.request(Method::PUT, "jobs").json(&json!({ "Job": job.0 }));
        request.send()?.error_for_status()
    });
}

/// The hardest case comes first, so that even the shortest run has it: a new leader must wait out
/// a lease that the old one granted, and then move the volume from under a node that still runs.
fn lose_the_leader_and_the_writer(cluster: &mut Cluster, clients: &mut Clients) -> Vec<Fault> {
    let node = writer::wait_for_a_row(|_| true);
    let leader = wait_for("a server leads", || cluster.leader());
    let faults =
        vec![Fault::new(Kind::Sever, cluster.node_named(&node)), Fault::new(Kind::Kill, leader)];
    clients.rush_during(|| faults::strike(cluster, &faults));
    writer::wait_for_a_row(|other| other != node);
    faults::heal(cluster, &faults);
    faults
}

/// etcd's last answer still reaches the leader, so its next commit is sent, and lost. It must not
/// acknowledge those writes, then or when it finds that another leads.
fn depose_a_busy_leader(cluster: &mut Cluster, clients: &mut Clients) -> Vec<Fault> {
    let leader = wait_for("a server leads", || cluster.leader());
    let faults = vec![Fault { kind: Kind::Mute, host: leader, towards: Some(Role::Etcd) }];
    clients.rush_during(|| faults::strike(cluster, &faults));
    let is_successor = |host| host != leader && cluster.takes_itself_for_leader(host);
    wait_until("another server leads", || Role::Server.hosts().any(is_successor));
    faults::heal(cluster, &faults);
    faults
}

/// Returns the faults that struck.
fn play(cluster: &mut Cluster, clients: &mut Clients, round: &Round, start: Instant) -> Vec<Fault> {
    let faults = round.faults(|role| {
        let chief = match role {
            Role::Etcd => cluster.etcd_leader(),
            Role::Server => cluster.leader(),
            Role::Node => Some(cluster.node_named(History::read().latest_node())),
        };
        chief.unwrap_or(Host { role, index: 0 })
    });
    let names: Vec<_> = faults.iter().map(Fault::to_string).collect();
    println!("{:.1?}: {}, for {:.1?}", start.elapsed(), names.join(", "), round.lasts);
    clients.rush_during(|| faults::strike(cluster, &faults));
    thread::sleep(round.lasts);
    faults::heal(cluster, &faults);
    thread::sleep(round.respite);
    faults
}

/// A run in which nothing happened would pass every other check.
fn assert_it_was_eventful(struck: &[Fault], records: &[Record], history: &History) {
    let mut tally = BTreeMap::<_, usize>::new();
    for fault in struck {
        *tally.entry((fault.host.role, fault.kind)).or_default() += 1;
    }
    let total = |count: fn(&Record) -> usize| records.iter().map(count).sum::<usize>();
    let (submitted, stopped) = (total(|it| it.submitted.len()), total(|it| it.stopped.len()));
    let (rows, runs, moves) = (history.synced_rows(), history.runs(), history.moves());
    println!("{} faults: {tally:?}", struck.len());
    println!("{submitted} jobs and {stopped} stops acknowledged");
    println!("{} jobs refused", total(|it| it.refused.len()));
    println!("{rows} rows synced, in {runs} runs of the writer, with {moves} moves");
    assert_eq!(tally.len(), Role::ALL.len() * Kind::ALL.len(), "some fault never struck");
    assert!(submitted > 0 && moves > 0);
}
