//! Defining volumes, and placing the jobs that ask for them.

use std::time::Duration;

use control::*;
use model::AccessMode::*;
use model::controller::*;
use model::protocol::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::plugins::*;

fn with_mkdir(count: u128) -> Cluster {
    let mut cluster = Cluster::with((1..=count).map(node));
    for number in 1..=count {
        let mkdir = with_facts(monolith(number), |it| it.features = [Feature::CreateDelete].into());
        cluster.report_storage(node_id(number), plugin_news(PluginId::MKDIR, mkdir));
    }
    cluster
}

#[test]
fn a_create_is_idempotent_and_a_bad_change_is_refused_by_field() {
    let mut cluster = Cluster::with_data(1);
    let alloc = cluster.start(user("db", WRITER));
    let before = cluster.state.index();
    assert_eq!(cluster.command(create(volume("data"))).operation, None);
    assert_eq!(cluster.state.index(), before);

    type Change = fn(&mut VolumeSpec);
    let edits: [(&str, Change); 10] = [
        ("name: cannot be updated", |it| it.name = "other".into()),
        ("plugin_id: cannot", |it| it.plugin = "other".into()),
        ("parameters: cannot", |it| it.parameters = [("a".into(), "b".into())].into()),
        ("mount_options: cannot", |it| it.mount_options.flags.push("ro".into())),
        ("capability: single-node-writer cannot be removed", |it| it.capabilities.truncate(1)),
        ("capacity_max: a volume cannot shrink", |it| it.size = SizeRange { min: 0, max: 50 }),
        ("name is too large", |it| it.name = "x".repeat(129)),
        ("topology_request: has the key \"zone\" twice", |it| {
            let twins = ["Zone", "zone"].map(|key| (key.into(), "a".into()));
            it.topology.preferred.push(Topology(twins.into()));
        }),
        ("secrets is too large", |it| it.secrets = secrets(&"x".repeat(4096))),
        ("secrets: a key", |it| it.secrets = Secrets([("a b".into(), String::new())].into())),
    ];
    for (complaint, edit) in edits {
        let mut spec = volume("data");
        edit(&mut spec);
        says(cluster.refusal(create(spec)), complaint);
    }
    let capabilities = vec![capability(WRITER)];
    cluster.command(create(VolumeSpec { secrets: secrets("new"), capabilities, ..volume("data") }));
    assert!(matches!(cluster.permit(&alloc), Permit::Granted(it) if it.secrets == secrets("new")));
}

#[test]
fn no_disk_gets_two_records() {
    let mut cluster = Cluster::with_data(1);
    let (name, description, meta) = (NamespaceName::from("qa"), String::new(), Meta::new());
    cluster.command(Command::PutNamespace { name: name.clone(), description, meta });
    let in_qa = |id: &str| VolumeSpec {
        key: VolumeKey { namespace: name.clone(), id: id.into() },
        ..volume(id)
    };
    says(
        cluster.refusal(create(in_qa("data"))),
        "is already volume \"data\" in namespace \"default\"",
    );
    says(cluster.refusal(adopt(in_qa("alias"), "id-data")), "is already volume \"data\"");

    cluster.command(adopt(in_qa("old"), "id-new"));
    assert_eq!(cluster.answer_all(), ["1: validate"]);
    let reply = cluster.command(create(volume("new")));
    assert_eq!(cluster.answer_all(), ["1: create"]);
    assert!(
        matches!(cluster.outcome(&reply), OperationStatus::Failed(it) if it.code == Code::AlreadyExists)
    );
    says(cluster.refusal(Command::DeleteNamespace { name }), "in use by volume \"old\"");
}

#[test]
fn a_registered_volume_is_used_only_once_it_is_validated() {
    let mut cluster = Cluster::of_monoliths(1);
    cluster.run(user("db", WRITER));
    says(cluster.causes("db"), "missing CSI Volume data");
    cluster.command(adopt(volume("data"), "disk"));
    says(cluster.causes("db"), "is not ready yet");
    cluster.refuse(Code::NotFound);
    assert!(cluster.data().is_none());
    cluster.command(adopt(volume("data"), "disk"));
    assert_eq!(cluster.answer_all(), ["1: validate", "1: attach host-1"]);
    says(cluster.refusal(adopt(volume("data"), "another")), "external_id: cannot be updated");

    cluster.serve(1, with_facts(instance(PluginRole::Node, 1), |facts| facts.features.clear()));
    assert_eq!(cluster.command(adopt(volume("plain"), "export")).operation, None);
}

#[test]
fn each_access_mode_admits_whom_it_should() {
    // A second user: on the same node, on another, and on another but only reading.
    for (mode, expected) in [
        (SingleNodeReaderOnly, [false, false, false]),
        (SingleNodeWriter, [false, false, false]),
        (SingleNodeSingleWriter, [false, false, false]),
        (SingleNodeMultiWriter, [true, false, false]),
        (MultiNodeReaderOnly, [true, true, true]),
        (MultiNodeSingleWriter, [false, false, true]),
        (MultiNodeMultiWriter, [true, true, true]),
    ] {
        let seconds =
            [user("b", mode).on(1), user("b", mode).on(2), user("b", mode).on(2).read_only()];
        let admitted = seconds.map(|second| {
            let mut cluster = Cluster::with_data(2);
            cluster.start(user("a", mode).on(1));
            cluster.run(second);
            cluster.answer_all();
            cluster.wanted("b").first().inspect(|it| assert!(cluster.is_granted(it))).is_some()
        });
        assert_eq!(admitted, expected, "{mode:?}");
    }
}

#[test]
fn a_job_that_waits_for_a_claim_is_placed_once_its_holder_is_told_to_stop() {
    let mut cluster = Cluster::with_data(1);
    let first = cluster.start(user("a", MultiNodeMultiWriter));
    let plan =
        plan(&cluster.state, &Config::default(), user("b", WRITER).into(), cluster.now).unwrap();
    let cause =
        format!("CSI volume data is claimed by allocation {} (a.main[0])", first.id.short());
    assert_eq!(plan.failures["main"].metrics.filtered, [(cause, 1)].into());
    cluster.run(user("b", WRITER));
    cluster.command(stop("a", false));
    assert!(!cluster.is_granted(&cluster.only("b")));
}

#[test]
fn placement_needs_a_healthy_plugin_with_room_within_the_topology() {
    let mut cluster = Cluster::with_data(2);
    let limited = with_facts(monolith(1), |facts| facts.max_volumes = 1);
    cluster.serve(1, limited.clone());
    let topologies = vec![Topology::of_node(node_id(1))];
    let backing = Backing { external_id: "near".into(), topologies, ..Default::default() };
    cluster.command(Command::RegisterVolume { spec: Box::new(volume("near")), backing });
    cluster.answer_all();
    let first = cluster.start(user("a", WRITER).on(1));
    cluster.run(job("b", JobKind::Service, 1).mounting(csi("near"), WRITER));
    says(cluster.causes("b"), "maximum number of volumes; CSI volume near is outside");

    cluster.serve(1, ailing(limited.clone()));
    cluster.command(stop("a", false));
    cluster.finish(&first);
    cluster.answer_all();
    says(cluster.causes("b"), "CSI plugin disks is unhealthy");
    cluster.serve(1, limited);
    assert_eq!(cluster.homes("b"), [1]);

    cluster.run(user("twice", WRITER).mounting(csi("data"), WRITER).on(2));
    says(cluster.causes("twice"), "asks twice");
}

#[test]
fn one_instances_missing_volume_does_not_block_its_siblings() {
    let mut cluster = Cluster::of_monoliths(1);
    cluster.make(volume("data[1]"));
    cluster
        .run(service(3).mounting(VolumeSource::Csi { id: "data".into(), per_alloc: true }, WRITER));
    assert_eq!(cluster.only("web").slot.index, 1);
    cluster.make(volume("data[0]"));
    assert_eq!(
        (cluster.summary("web").queued, &*cluster.causes("web")),
        (1, "missing CSI Volume data[2]")
    );
    cluster.make(volume("data[2]"));
    assert_eq!(cluster.wanted("web").len(), 3);
}

#[test]
fn a_job_for_every_node_gets_an_exclusive_volume_on_one() {
    let mut cluster = Cluster::with_data(3);
    let alloc = cluster.start(job("agent", JobKind::System, 1).mounting(csi("data"), WRITER));
    cluster
        .report_storage(alloc.node, StorageNews { plugins: Some([].into()), ..Default::default() });
    cluster.restart_and_rejoin();
    assert_eq!(cluster.only("agent").id, alloc.id);
}

#[test]
fn a_group_with_the_most_volumes_fits_in_a_batch() {
    let mut cluster = with_mkdir(1);
    let mut spec = service(4);
    for number in 0..VolumeRequest::MAX_PER_GROUP {
        cluster.make(host_volume(&number.to_string(), None));
        spec = spec.mounting(host(&number.to_string(), true), WRITER);
    }
    cluster.run(spec.clone());
    assert_eq!(cluster.state.node_claims(node_id(1)).filter(|it| it.is_granted).count(), 128);
    says(cluster.refusal(register(spec.mounting(csi("more"), WRITER))), "more than 32 volumes");
}

#[test]
fn a_configured_host_volume_needs_no_claim_and_may_be_read_only() {
    let host_volumes =
        [("certs".into(), HostVolume { path: "/etc/ssl".into(), read_only: true })].into();
    let mut cluster = Cluster::with([node(1), NodeInfo { host_volumes, ..node(2) }]);
    cluster.run(service(1).mounting(host("certs", false), WRITER));
    says(cluster.causes("web"), "missing compatible host volumes: certs is read-only");
    cluster.run(service(1).mounting(host("certs", false), WRITER).read_only());
    assert_eq!(cluster.only("web").grant.volumes["v0"], VolumeGrant::Configured("certs".into()));
    says(cluster.refusal(create(host_volume("certs", Some(2)))), "already has a host volume");
}

#[test]
fn a_host_volume_is_made_on_a_node_that_suits_and_a_registered_one_is_only_forgotten() {
    let mut cluster = with_mkdir(3);
    let constraints = vec![condition("${node.unique.name}", "!=", "node-1")];
    let kind = VolumeKind::Host { node: None, pool: None, constraints };
    let spec = VolumeSpec { kind, ..host_volume("data", None) };
    let key = cluster.command(create(spec.clone())).volume.unwrap();
    assert!(matches!(&*cluster.errand().1.call, Call::Create { name, .. } if *name == *key.id));
    assert_eq!(cluster.answer_all(), ["2: create"]);
    cluster.make(spec.clone());
    says(cluster.refusal(create(spec)), "suits no node");
    cluster.command(delete(&key.id));
    assert_eq!(cluster.answer_all(), ["2: delete"]);

    let typo = cluster.command(adopt(host_volume("old", Some(1)), "/svr")).volume.unwrap();
    cluster.refuse(Code::Invalid);
    assert!(cluster.state.volume(&typo).is_none());
    let key = cluster.command(adopt(host_volume("old", Some(1)), "/srv")).volume.unwrap();
    assert_eq!(cluster.answer_all(), ["1: validate"]);
    cluster.command(adopt(host_volume("old", Some(2)), "/srv"));
    assert_eq!(cluster.answer_all(), ["2: validate"]);
    says(cluster.refusal(adopt(host_volume("alias", Some(1)), "/srv")), "is already");
    cluster.command(delete(&key.id));
    assert!(cluster.calls().is_empty() && cluster.state.volume(&key).is_none());
}

#[test]
fn a_host_volume_has_many_users_but_for_a_single_writer() {
    let mut cluster = with_mkdir(1);
    cluster.make(VolumeSpec { capabilities: Vec::new(), ..host_volume("plain", None) });
    cluster.start(service(1).mounting(host("plain", false), SingleNodeReaderOnly).read_only());
    cluster.make(host_volume("data", None));
    let user = |id, mode| job(id, JobKind::Service, 1).mounting(host("data", false), mode);
    cluster.start(user("a", WRITER));
    cluster.start(user("b", WRITER));
    cluster.start(user("c", SingleNodeReaderOnly));
    cluster.run(user("d", SingleNodeSingleWriter));
    says(cluster.causes("d"), "host volume data is claimed by");
}

#[test]
fn a_sticky_instance_keeps_its_volume_until_that_is_deleted() {
    let mut cluster = with_mkdir(2);
    let first = cluster.make(host_volume("data", Some(1)));
    let sticky = || service(1).mounting(host("data", true), WRITER);
    let alloc = cluster.start(sticky());
    cluster.make(host_volume("data", Some(2)));
    cluster.command(stop("web", false));
    cluster.finish(&alloc);
    cluster.wait(Duration::from_hours(100));
    assert!(cluster.state.job(&key("web")).is_none());
    cluster.restart_and_rejoin();

    cluster.run(sticky().on(2));
    says(cluster.causes("web"), &format!("sticky host volume data ({})", first.id));
    cluster.command(delete(&first.id));
    cluster.answer_all();
    assert_eq!(cluster.homes("web"), [2]);
}
