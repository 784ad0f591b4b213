//! The catalog, as it follows the allocations.

use control::*;
use model::*;

use crate::cluster::*;
use crate::deploying::rolling;
use crate::fixtures::*;

pub fn offer(cluster: &mut Cluster, alloc: &Allocation, services: &[(&str, Health)]) {
    let listed = |&(name, health): &(&str, Health)| ListedService {
        id: format!("{}-{name}", alloc.id),
        name: name.to_owned(),
        health,
        labels: Labels { tags: vec!["live".into()], meta: [("k".into(), "v".into())].into() },
        canary_labels: Labels { tags: vec!["canary".into()], ..Labels::default() },
        ..Default::default()
    };
    let revision = cluster.alloc(alloc.id).status.revision + 1;
    let verdict = cluster.alloc(alloc.id).status.verdict.clone();
    let services = services.iter().map(listed).collect();
    let status = AllocStatus { services, verdict, ..status(revision, Phase::Running) };
    cluster.report_from(alloc.node, [(alloc.id, status)], None);
}

fn listed(cluster: &Cluster, name: &str) -> Vec<Health> {
    cluster.state.service_instances("default", name).iter().map(|it| it.health).collect()
}

fn serving() -> (Cluster, std::sync::Arc<Allocation>) {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    let alloc = cluster.only("web");
    offer(&mut cluster, &alloc, &[("a", Health::Passing), ("b", Health::Pending)]);
    (cluster, alloc)
}

#[test]
fn only_the_service_that_changes_wakes_its_watchers() {
    let (mut cluster, alloc) = serving();
    let changed =
        |cluster: &Cluster| ["a", "b"].map(|it| cluster.state.service_changed("default", it));
    let first = cluster.state.index();
    offer(&mut cluster, &alloc, &[("a", Health::Passing), ("b", Health::Pending)]);
    assert_eq!((changed(&cluster), cluster.state.changed(Kind::Services)), ([first; 2], first));
    for b in [&[("b", Health::Passing)][..], &[]] {
        offer(&mut cluster, &alloc, &[&[("a", Health::Passing)], b].concat());
        assert_eq!(changed(&cluster), [first, cluster.state.index()]);
    }
    assert_eq!(Vec::from_iter(cluster.state.service_names("default")), ["a"]);
}

#[test]
fn the_list_of_services_changes_only_as_a_name_or_a_tag_comes_or_goes() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(2));
    let allocs = cluster.wanted("web");
    for (alloc, services, is_news) in [
        (0, &[("a", Health::Pending)][..], true),
        (0, &[("a", Health::Passing)], false),
        (1, &[("a", Health::Passing)], false),
        (0, &[], false),
        (1, &[], true),
    ] {
        offer(&mut cluster, &allocs[alloc], services);
        assert_eq!(cluster.state.service_summaries_changed() == cluster.state.index(), is_news);
    }
}

#[test]
fn a_stop_drops_an_instance_in_its_own_commit_and_no_report_brings_it_back() {
    let (mut cluster, alloc) = serving();
    cluster.command(stop_alloc(&alloc));
    assert_eq!(cluster.state.service_changed("default", "a"), cluster.alloc(alloc.id).order_index);
    offer(&mut cluster, &alloc, &[("a", Health::Passing)]);
    assert_eq!(listed(&cluster, "a"), []);
}

#[test]
fn instances_outlast_a_leader_and_leave_with_a_node_that_is_down() {
    let (mut cluster, alloc) = serving();
    cluster.restart_and_rejoin();
    assert_eq!(listed(&cluster, "a"), [Health::Passing]);
    cluster.lose(alloc.node);
    assert_eq!(listed(&cluster, "a"), []);

    cluster.join(node(1));
    let unchanged = AllocStatus::clone(&cluster.alloc(alloc.id).status);
    cluster.report_from(alloc.node, [(alloc.id, unchanged)], None);
    assert_eq!(listed(&cluster, "a"), [Health::Passing]);
}

#[test]
fn a_deleted_instance_stays_out_until_its_task_restarts() {
    let (mut cluster, alloc) = serving();
    let (name, id) = ("a".to_owned(), format!("{}-a", alloc.id));
    let delete = || Command::DelistService {
        namespace: "default".into(),
        name: name.clone(),
        id: id.clone(),
    };
    cluster.command(delete());
    assert_eq!(cluster.refusal(delete()), Rejection::ServiceNotFound);
    cluster.restart_and_rejoin();
    offer(&mut cluster, &alloc, &[("a", Health::Warning)]);
    assert_eq!(listed(&cluster, "a"), []);
    offer(&mut cluster, &alloc, &[("a", Health::Pending)]);
    assert_eq!(listed(&cluster, "a"), [Health::Pending]);
}

#[test]
fn a_canary_has_its_own_tags_until_it_is_promoted() {
    let web = |release| rolling(service(1).release(release), |policy| policy.canary = 1);
    let mut cluster = Cluster::with([node(1), node(2)]);
    cluster.deploy(web(0));
    cluster.run(web(1));
    let canary = cluster.on_probation().remove(0);
    cluster.judge(&canary, true);
    offer(&mut cluster, &canary, &[("a", Health::Passing)]);
    let shown = |cluster: &Cluster| cluster.state.service_instances("default", "a").remove(0);
    assert_eq!((shown(&cluster).tags, shown(&cluster).meta.len()), (vec!["canary".into()], 1));

    let before = cluster.state.index();
    cluster.tell(DeploymentOrder::Promote(None));
    assert_eq!(shown(&cluster).tags, ["live"]);
    assert!(cluster.state.service_changed("default", "a") > before);
    assert_eq!(cluster.state.service_summary("default", "a").tags, ["live"]);
    assert!(cluster.state.service_summaries_changed() > before);
}

#[test]
fn a_choice_loses_only_the_instance_that_goes() {
    let mut cluster = Cluster::with([large_node(1)]);
    cluster.run(service(6));
    cluster.wanted("web").iter().for_each(|it| offer(&mut cluster, it, &[("a", Health::Passing)]));
    let all = cluster.state.service_instances("default", "a");
    let chosen = ServiceInstance::choose(all.clone(), 3, "key");
    let rest = all.iter().rev().filter(|it| **it != chosen[0]).cloned().collect();
    assert_eq!(ServiceInstance::choose(rest, 3, "key")[..2], chosen[1..]);
    assert_ne!(ServiceInstance::choose(all, 3, "other"), chosen);
}

#[test]
fn stored_services_and_verdicts_are_read() {
    let sample = include_str!("store-v4-services.txt");
    let state = State::load(sample.lines().map(|line| line.split_once(' ').unwrap())).unwrap();
    let [instance] = &state.service_instances("default", "web")[..] else { panic!() };
    assert_eq!((instance.health, instance.weight(), &*instance.tags[0]), (Health::Warning, 2, "a"));
    let alloc = state.allocation(instance.alloc).unwrap();
    assert!(alloc.verdict().unwrap().is_healthy);
    assert_eq!(state.allocation_services(alloc).len(), 1, "the other was deleted");
    let checks = &state.version(alloc.job_index).unwrap().spec.groups[0].services[0].checks;
    assert!(matches!(&checks[1].kind, CheckKind::Http(http) if http.tls.is_some()));
    assert_eq!((checks.len(), checks[0].restart.unwrap().limit), (4, 3));
}
