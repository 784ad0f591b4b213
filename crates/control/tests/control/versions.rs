//! Reverting, scaling, vouching for and tagging a job's versions.

use control::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::launches::on;
use crate::plugins::says;

fn revert(cluster: &Cluster, number: u64, enforce_version: Option<u64>) -> Command {
    let to = cluster.job("web").versions().find(|job| job.version == number).unwrap().index;
    on("web", JobCommand::Revert { to, enforce_version })
}

fn scale(count: Option<u32>, message: &str) -> Command {
    let note = ScalingNote { message: message.into(), ..Default::default() };
    let order = ScaleOrder { group: "main".into(), count, note, enforce_index: None };
    on("web", JobCommand::Scale(order))
}

fn tag(name: &str, version: Option<u64>) -> Command {
    on("web", JobCommand::Tag { name: name.into(), description: String::new(), version })
}

fn numbers(cluster: &Cluster) -> Vec<u64> {
    cluster.job("web").versions().map(|job| job.version).collect()
}

fn bounded(count: u32, min: u32, max: u32) -> JobSpec {
    let scaling = Scaling { min, max, enabled: true, policy: "{}".into() };
    service(count).group(|group| group.scaling = Some(scaling))
}

#[test]
fn a_revert_makes_a_new_version_with_the_old_ones_text() {
    let mut cluster = Cluster::with([node(1)]);
    let submission = Some(Submission { source: "first".into(), ..Default::default() });
    cluster.command(register(Registration { submission, ..service(1).into() }));
    cluster.run(service(1).release(2));
    assert_eq!(cluster.refusal(revert(&cluster, 1, None)).kind(), RejectionKind::Invalid);
    assert_eq!(cluster.refusal(revert(&cluster, 0, Some(7))).kind(), RejectionKind::Conflict);

    let index = cluster.command(revert(&cluster, 0, Some(1))).job_index.unwrap();
    assert_eq!((numbers(&cluster), &cluster.job("web").job.spec), (vec![2, 1, 0], &service(1)));
    assert_eq!(cluster.state.submission(index).unwrap().source, "first");
    assert_eq!(cluster.only("web").job_index, index);
}

#[test]
fn a_revert_cannot_reach_another_jobs_version() {
    let mut cluster = Cluster::with([]);
    let to = cluster.command(register(job("other", JobKind::Service, 1))).job_index.unwrap();
    cluster.run(service(1));
    let refusal = cluster.refusal(on("web", JobCommand::Revert { to, enforce_version: None }));
    assert_eq!(refusal.kind(), RejectionKind::NotFound);
}

#[test]
fn as_in_nomad_a_revert_or_a_scale_keeps_whether_a_version_was_stopped() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    cluster.command(stop("web", false));
    cluster.command(scale(Some(2), ""));
    assert!(cluster.wanted("web").is_empty());
    cluster.command(revert(&cluster, 0, None));
    cluster.only("web");
    cluster.command(revert(&cluster, 1, None));
    assert!(cluster.job("web").job.stopped);
}

#[test]
fn scaling_keeps_to_the_bounds_and_disturbs_no_instance() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(bounded(1, 1, 3));
    let first = cluster.only("web").id;
    for count in [0, 4] {
        assert!(cluster.refusal(scale(Some(count), "")).to_string().contains("from 1 to 3"));
    }
    let eval = cluster.command(scale(Some(3), "")).eval.unwrap();
    assert_eq!(cluster.state.evaluation(eval).unwrap().trigger.name(), "job-scaling");
    assert_eq!((cluster.wanted("web").len(), cluster.wanted("web")[0].id), (3, first));
    cluster.refusal(register(Registration { preserve_counts: true, ..bounded(1, 1, 2).into() }));

    let mut system = Cluster::with([]);
    system.run(job("web", JobKind::System, 1));
    system.refusal(scale(Some(2), ""));
}

#[test]
fn as_in_nomad_a_group_keeps_its_last_twenty_events() {
    let mut cluster = Cluster::with([]);
    cluster.run(service(1));
    (0..25).for_each(|_| assert_eq!(cluster.command(scale(None, "idle")).eval, None));
    cluster.command(scale(Some(2), "busy"));
    cluster.restart();
    let events = &cluster.state.annals(&key("web")).unwrap().scaling;
    assert_eq!((events.len(), events[0].previous_count, events[0].count), (20, 1, Some(2)));

    cluster.refusal(scale(Some(3), &"x".repeat(20_000)));
    (0..20).for_each(|_| drop(cluster.command(scale(None, &"x".repeat(16_000)))));
    assert_eq!(cluster.state.annals(&key("web")).unwrap().scaling.len(), 16);
}

#[test]
fn an_operator_vouches_for_one_version() {
    let mut cluster = Cluster::with([]);
    let index = cluster.command(register(service(1))).job_index.unwrap();
    cluster.run(service(2));
    cluster.refusal(on("web", JobCommand::SetStable { version: 9, is_stable: true }));
    for is_stable in [true, false] {
        cluster.command(on("web", JobCommand::SetStable { version: 0, is_stable }));
        assert_eq!(cluster.state.is_stable(index), is_stable);
    }
}

#[test]
fn as_in_nomad_a_tag_is_on_one_version_and_keeps_it_and_its_job() {
    let mut cluster = Cluster::with([]);
    cluster.run(service(1));
    cluster.command(tag("silver", None));
    cluster.command(tag("gold", Some(0)));
    (1..9).for_each(|release| drop(cluster.run(service(1).release(release))));
    for refused in [tag("gold", None), tag("7", None), tag("lost", Some(1))] {
        cluster.refusal(refused);
    }
    cluster.command(stop("web", false));
    cluster.restart();
    cluster.command(Command::CollectGarbage);
    assert_eq!(numbers(&cluster), [9, 8, 7, 6, 5, 4, 0]);

    cluster.refusal(on("web", JobCommand::Untag { name: "silver".into() }));
    cluster.command(on("web", JobCommand::Untag { name: "gold".into() }));
    assert_eq!(numbers(&cluster).len(), 6);
    cluster.command(Command::CollectGarbage);
    assert!(cluster.store.keys().all(|key| !key.ends_with("/web")));
}

#[test]
fn a_tag_past_a_jobs_limit_is_refused() {
    testkit::Cap { memory_mib: 256, cpu_seconds: 60 }.run(|| {
        let mut cluster = Cluster::with([]);
        for release in 0..64 {
            cluster.run(service(1).release(release));
            cluster.command(tag(&format!("v{release}"), None));
        }
        cluster.run(service(1).release(64));
        says(cluster.refusal(tag("v64", None)), "one more than the 64");
    });
}

#[test]
fn a_purge_takes_tags_and_events_with_it() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    cluster.command(tag("gold", None));
    cluster.command(scale(Some(2), ""));
    cluster.command(stop("web", true));
    cluster.run(service(1));
    assert_eq!(cluster.state.annals(&key("web")), None);
}

#[test]
fn as_in_nomad_a_deployment_blocks_scaling_but_not_a_note() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1).group(|group| group.update = Some(UpdatePolicy::default())));
    let refusal = cluster.refusal(scale(Some(2), "")).to_string();
    assert!(refusal.ends_with("job scaling blocked due to active deployment"), "{refusal}");
    cluster.command(scale(None, "waiting"));
}
