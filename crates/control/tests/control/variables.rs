//! Variables, their locks, and what a task may know of them.

use std::collections::BTreeSet;
use std::time::Duration;

use control::{AclCommand, Command, Rejection, State, VariableCommand, VariableEdit};
use model::acl::{Level, Permissions, Rules, VariableCapability};
use model::inquiry::{Finding, Inquiry};
use model::{Index, Items, Lock, LockId, VariableKey, Workload, Workloads};
use proptest::prelude::*;

use crate::cluster::Cluster;
use crate::fixtures::key;

const SECOND: Duration = Duration::from_secs(1);

fn at(path: &str) -> VariableKey {
    VariableKey { namespace: "default".into(), path: path.into() }
}

fn items(value: &str) -> Items {
    Items([("value".into(), value.into())].into())
}

fn edit(path: &str, edit: VariableEdit) -> VariableCommand {
    VariableCommand { key: at(path), check_index: None, holder: None, edit }
}

fn command(command: VariableCommand) -> Command {
    Command::Variable(Box::new(command))
}

fn put(path: &str, value: &str) -> Command {
    command(edit(path, VariableEdit::Put(items(value))))
}

fn as_holder(number: u128, change: VariableEdit) -> Command {
    command(VariableCommand { holder: Some(LockId::from_u128(number)), ..edit("a", change) })
}

/// With a TTL of 10 s and a delay of 20 s.
fn acquire(number: u128) -> Command {
    let lock = Lock { id: LockId::from_u128(number), ttl: 10 * SECOND, delay: 20 * SECOND };
    command(edit("a", VariableEdit::Acquire(lock, Items::default())))
}

fn is_locked_out(cluster: &mut Cluster, command: Command) -> bool {
    matches!(cluster.try_command(command), Err(Rejection::VariableLocked { .. }))
}

fn task() -> Workload {
    Workload { job: key("web"), group: "g".into(), task: "t".into() }
}

/// Attaches a policy to the job's tasks. Each rule is a namespace, a path and a capability.
fn attach(job: &str, given: &[(&str, &str, VariableCapability)]) -> Command {
    let mut rules = Rules::default();
    for (namespace, path, capability) in given {
        rules.variables.entry((*namespace).into()).or_default().grant(path, [*capability]);
    }
    let (name, (description, source)) = (job.into(), Default::default());
    let (namespace, job) = ("default".into(), Some(job.into()));
    let workloads = Some(Workloads { namespace, job, group: None, task: None });
    Command::Acl(Box::new(AclCommand::PutPolicy { name, description, source, rules, workloads }))
}

#[test]
fn check_and_set_goes_as_in_nomad() {
    let mut cluster = Cluster::with([]);
    let checked =
        |index, change| command(VariableCommand { check_index: Some(index), ..edit("a", change) });
    let (write, delete) = (|| VariableEdit::Put(items("1")), || VariableEdit::Delete);
    let absent = Rejection::VariableChanged { key: at("a"), found: None };
    assert_eq!(cluster.refusal(checked(Index(5), write())), absent);
    assert_eq!(cluster.refusal(checked(Index(5), delete())), absent);
    cluster.command(command(edit("a", delete())));

    let first = cluster.command(checked(Index(0), write())).variable.unwrap();
    // Nomad counts a write of the same items as a change too.
    let second = cluster.command(checked(first.stamps.modify_index, write())).variable.unwrap();
    assert_eq!(second.stamps.create_index, first.stamps.modify_index);
    for stale in [Index(0), first.stamps.modify_index] {
        let conflict = Rejection::VariableChanged { key: at("a"), found: Some(second.clone()) };
        assert_eq!(cluster.refusal(checked(stale, write())), conflict);
        assert_eq!(cluster.refusal(checked(stale, delete())), conflict);
    }
    cluster.command(checked(second.stamps.modify_index, delete()));
    assert_eq!(cluster.state.variables().count(), 0);
}

#[test]
fn paths_and_sizes_are_held_to_nomads_rules_but_for_dots_under_kv() {
    let mut cluster = Cluster::with([]);
    for path in
        ["x/", "nomadx/y", "nomad/jobs", "nomad/job-templates/x", "kv/a.b", &"~".repeat(128)]
    {
        cluster.command(put(path, "1"));
    }
    for path in ["", "a.b", "a b", "é", "nomad", "nomad/x", "nomad/job-templates", "kv/../a"] {
        assert!(cluster.refusal(put(path, "1")).to_string().contains("invalid path"), "{path}");
    }
    cluster.refusal(put(&"a".repeat(129), "1"));
    cluster.refusal(command(edit("a", VariableEdit::Put(Items::default()))));
    // Each of these takes six bytes in JSON, and the batch must still be legal.
    let largest = "\u{1}".repeat((64 << 10) - "value".len());
    cluster.command(put("a", &largest));
    assert!(matches!(cluster.refusal(put("a", &(largest + "x"))), Rejection::TooLarge { .. }));
}

#[test]
fn a_variable_needs_its_namespace_and_keeps_it() {
    let mut cluster = Cluster::with([]);
    let key = VariableKey { namespace: "qa".into(), path: "a".into() };
    let in_qa = |change| command(VariableCommand { key: key.clone(), ..edit("", change) });
    cluster.refusal(in_qa(VariableEdit::Put(items("1"))));
    let (description, meta) = Default::default();
    cluster.command(Command::PutNamespace { name: "qa".into(), description, meta });
    cluster.command(in_qa(VariableEdit::Put(items("1"))));
    let delete = || Command::DeleteNamespace { name: "qa".into() };
    assert!(cluster.refusal(delete()).to_string().contains("in use by a variable"));
    cluster.command(in_qa(VariableEdit::Delete));
    cluster.command(delete());
}

#[test]
fn only_a_locks_holder_changes_its_variable() {
    let mut cluster = Cluster::with([]);
    cluster.command(put("a", "1"));
    assert_eq!(cluster.command(acquire(1)).variable.unwrap().items, items("1"));
    let others = [VariableEdit::Renew, VariableEdit::Release, VariableEdit::Delete];
    for refused in others.map(|it| as_holder(2, it)).into_iter().chain([put("a", "2"), acquire(2)])
    {
        assert!(is_locked_out(&mut cluster, refused));
    }
    let written = cluster.command(as_holder(1, VariableEdit::Put(items("3"))));
    assert!(written.variable.unwrap().lock.is_some());
    assert_eq!(cluster.command(as_holder(1, VariableEdit::Renew)).index, written.index);
    cluster.command(as_holder(1, VariableEdit::Release));
    assert!(cluster.refusal(as_holder(1, VariableEdit::Renew)).to_string().contains("hold a lock"));
    cluster.command(acquire(2));
}

#[test]
fn a_lapsed_lock_is_nobodys_for_its_delay_and_a_new_leader_counts_afresh() {
    let mut cluster = Cluster::with([]);
    cluster.command(acquire(1));
    cluster.wait(9 * SECOND);
    cluster.command(as_holder(1, VariableEdit::Renew));
    cluster.wait(11 * SECOND);
    assert!(is_locked_out(&mut cluster, as_holder(1, VariableEdit::Renew)));
    cluster.wait(18 * SECOND);
    assert!(is_locked_out(&mut cluster, acquire(2)));
    cluster.wait(2 * SECOND);
    cluster.command(acquire(2));

    cluster.wait(9 * SECOND);
    cluster.restart();
    cluster.wait(29 * SECOND);
    assert!(is_locked_out(&mut cluster, acquire(3)));
    cluster.wait(2 * SECOND);
    cluster.command(acquire(3));
}

#[test]
fn a_task_reads_its_own_paths_unless_a_rule_names_one() {
    use VariableCapability::{Deny, List, Read, Write};
    let mut cluster = Cluster::with([]);
    let may = cluster.state.permissions_of(task());
    for path in task().own_paths() {
        assert!(may.on_variable(&at(&path), Read) && !may.on_variable(&at(&path), Write));
        assert!(!may.on_variable(&VariableKey { namespace: "qa".into(), path }, List));
    }
    for path in ["nomad/jobs/web2", "nomad/jobs/web/h", "nomad/jobs/web/g/t/x", "kv/a"] {
        assert!(!may.on_variable(&at(path), List), "{path}");
    }

    // The example of Nomad's manual.
    cluster.command(attach("web", &[("*", "nomad/jobs", List), ("*", "nomad/jobs/*", Deny)]));
    cluster.command(attach("other", &[("*", "*", Read)]));
    let may = cluster.state.permissions_of(task());
    assert!(may.on_variable(&at("nomad/jobs/web/g"), Read) && !may.on_variable(&at("a"), Read));
    assert!(may.on_variable(&at("nomad/jobs"), List) && !may.on_variable(&at("nomad/jobs"), Read));
}

#[test]
fn as_in_nomad_a_namespaces_own_rule_has_no_say_on_its_variables() {
    use model::acl::{Capability, NamespaceCapability};
    let mut rules = Rules::default();
    rules.namespaces.grant("*", NamespaceCapability::ALL[1..].iter().copied());
    let reads = |rules: &Rules| {
        Permissions::Client(rules.clone().into()).on_variable(&at("a"), VariableCapability::Read)
    };
    assert!(!reads(&rules));
    rules.variables.entry("*".into()).or_default().grant("*", [VariableCapability::Read]);
    rules.namespaces.grant("default", [NamespaceCapability::Deny]);
    assert!(reads(&rules));
    rules.variables.entry("def*".into()).or_default().grant("*", [VariableCapability::Deny]);
    assert!(!reads(&rules));
}

#[test]
fn a_tree_that_a_task_may_not_read_is_denied_and_not_empty() {
    let mut cluster = Cluster::with([]);
    for path in ["kv/app/a", "kv/app/hidden", "kv/other"] {
        cluster.command(put(path, "1"));
    }
    let tree = |state: &State| {
        state.find(&Inquiry::VariableTree(at("kv/app/")), &state.permissions_of(task())).unwrap()
    };
    assert!(matches!(tree(&cluster.state), Finding::Denied(_)));
    let (read, deny) = (VariableCapability::Read, VariableCapability::Deny);
    cluster.command(attach("web", &[("default", "kv/*", read), ("default", "*/hidden", deny)]));
    let only = cluster.state.variable(&at("kv/app/a")).unwrap().clone();
    assert_eq!(tree(&cluster.state), Finding::VariableTree([only].into()));
}

#[test]
fn a_tree_past_its_limit_is_denied() {
    testkit::Cap { memory_mib: 256, cpu_seconds: 60 }.run(|| {
        let mut cluster = Cluster::with([]);
        cluster.command(attach("web", &[("default", "kv/*", VariableCapability::Read)]));
        let large = "x".repeat(60 << 10);
        for number in 0..300 {
            cluster.command(put(&format!("kv/app/{number}"), &large));
        }
        let may = cluster.state.permissions_of(task());
        let tree = cluster.state.find(&Inquiry::VariableTree(at("kv/app/")), &may);
        assert!(matches!(tree, Some(Finding::Denied(why)) if why.contains("take over")));
    });
}

#[test]
fn a_task_lists_nodes_only_by_a_policy() {
    let state = Cluster::with([]).state;
    let denied = state.find(&Inquiry::Nodes, &state.permissions_of(task()));
    assert!(matches!(denied, Some(Finding::Denied(_))));
    let rules = Rules { node: Some(Level::Read), ..Rules::default() };
    let may = Permissions::Workload(rules.into(), task().into());
    assert_eq!(state.find(&Inquiry::Nodes, &may), Some(Finding::Nodes([].into())));
}

#[test]
fn the_stored_form_is_read() {
    let lines = include_str!("store-v4-variables.txt").lines();
    let state = State::load(lines.map(|line| line.split_once(' ').unwrap())).unwrap();
    assert_eq!(state.variable(&at("kv/a.yml")).unwrap().lock.unwrap().delay, 20 * SECOND);
    let found = state.find(&Inquiry::Variable(at("kv/a.yml")), &state.permissions_of(task()));
    let Some(Finding::Variable(Some(found))) = found else { panic!("{found:?}") };
    assert_eq!((&found.items, found.lock), (&items("b"), None));
    assert!(control::may_hold_secrets("variable/default/kv/a.yml"));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(8))]

    #[test]
    fn two_states_differ_in_just_the_variables_that_were_touched(
        rounds in prop::collection::vec(prop::collection::vec((0..200_u8, any::<bool>()), 1..40), 5),
    ) {
        let mut cluster = Cluster::with([]);
        for round in rounds {
            let old = cluster.state.clone();
            for (number, is_kept) in round {
                let change = if is_kept { VariableEdit::Put(items("1")) } else { VariableEdit::Delete };
                cluster.command(command(edit(&number.to_string(), change)));
            }
            let new = &cluster.state;
            let all = old.variables().chain(new.variables()).map(|it| &it.key);
            let touched: BTreeSet<_> = all.filter(|it| old.variable(it) != new.variable(it)).collect();
            let touched: BTreeSet<_> = touched.into_iter().cloned().collect();
            prop_assert_eq!(new.variables_changed_since(&old).collect::<BTreeSet<_>>(), touched);
        }
    }
}
