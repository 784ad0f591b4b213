//! Environments of one task, `db`, in a group with two ports.

use std::time::Duration;

use model::*;

use super::*;

fn map(pairs: &[(&str, &str)]) -> Variables {
    pairs.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect()
}

const RESTART: RestartPolicy = RestartPolicy {
    attempts: 0,
    interval: Duration::ZERO,
    delay: Duration::ZERO,
    mode: RestartMode::Fail,
    render_templates: false,
};

fn task(env: &[(&str, &str)]) -> Task {
    let (cpu, memory_max) = (CpuRequest::Cores(4), MemoryMax::Mb(128));
    Task {
        name: "db".into(),
        driver: Driver::RawExec(RawExec {
            denied_envvars: vec!["MINE_*".into()],
            ..RawExec::default()
        }),
        user: Some("${meta.rack}-user".into()),
        env: map(env),
        meta: map(&[("tier", "task"), ("my-key.x", "${NOMAD_DC} ${attr.kernel.name}")]),
        placement: Placement::default(),
        resources: ResourceRequest { cpu, memory_mb: 64, memory_max, secrets_mb: None },
        restart: RESTART,
        logs: LogPolicy { max_files: 1, max_file_mb: 1, disabled: false },
        role: Role::Main,
        leader: false,
        kill_signal: None,
        kill_timeout: Duration::ZERO,
        shutdown_delay: Duration::ZERO,
        plugin: Default::default(),
        services: Vec::new(),
        artifacts: Vec::new(),
        templates: Vec::new(),
        identities: Vec::new(),
        payload_file: None,
        volume_mounts: Default::default(),
    }
}

fn job(task: Task) -> Job {
    let group = Group {
        disconnect: Default::default(),
        disk_carry: Default::default(),
        update: None,
        migrate: Default::default(),
        scaling: None,
        services: Vec::new(),
        network: Default::default(),
        name: "store".into(),
        count: 3,
        meta: map(&[("tier", "group"), ("owner", "group")]),
        placement: Placement::default(),
        disk_mb: 1,
        ports: Vec::new(),
        restart: RESTART,
        reschedule: None,
        shutdown_delay: Duration::ZERO,
        tasks: vec![task],
        volumes: Default::default(),
    };
    let spec = JobSpec {
        key: JobKey { namespace: "prod".into(), id: "shop".into() },
        name: "The shop".into(),
        kind: JobKind::Service,
        region: "eu".into(),
        priority: 50,
        datacenters: Vec::new(),
        node_pool: PoolName::default(),
        meta: map(&[("owner", "job"), ("TIER", "upper")]),
        placement: Placement::default(),
        groups: vec![group],
        description: None,
        launcher: None,
        parentage: None,
    };
    let (index, submitted_at) = (Index(1), Timestamp(0));
    Job { spec, version: 0, stopped: false, index, create_index: index, submitted_at }
}

fn grant() -> Grant {
    let (cores, memory_max) = ([0, 1, 2, 7].into(), MemoryMax::Mb(128));
    let task = TaskGrant { cpu_mhz: 4000, cores, memory_mb: 64, memory_max };
    let port = |label: &str, address: &str, number, to| Port {
        label: label.into(),
        address: address.parse().unwrap(),
        number,
        to,
    };
    let ports = vec![port("http", "127.0.0.1", 20001, Some(80)), port("my-db", "::1", 5432, None)];
    Grant { tasks: [("db".into(), task)].into(), disk_mb: 1, ports, ..Grant::default() }
}

fn with_environment<T>(
    env: &[(&str, &str)],
    inspect: impl FnOnce(Environment) -> Result<T, Error>,
) -> Result<T, Error> {
    with_socket(None, env, inspect)
}

fn with_socket<T>(
    plugin_socket: Option<&Path>,
    env: &[(&str, &str)],
    inspect: impl FnOnce(Environment) -> Result<T, Error>,
) -> Result<T, Error> {
    with_job(&job(task(env)), plugin_socket, None, inspect)
}

fn with_job<T>(
    job: &Job,
    plugin_socket: Option<&Path>,
    interface: Option<(&str, IpAddr)>,
    inspect: impl FnOnce(Environment) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut config = crate::Config::new(std::env::temp_dir());
    config.meta = map(&[("rack", "r1")]);
    let inherited = [("PATH", "/bin"), ("HOME", "/root"), ("PWD", "/"), ("MINE_HOST", "mine")];
    let secrets = [("NOMAD_TOKEN", "secret"), ("OPS_KEY", "secret")];
    inspect(Environment::new(
        Variables::new(),
        Context {
            job,
            interface,
            slot: &Slot { job: job.spec.key.clone(), group: "store".into(), index: 2 },
            task: &job.spec.groups[0].tasks[0],
            alloc: AllocId::from_u128(0xabcdef12 << 96),
            grant: &grant(),
            node: &crate::fingerprint::fingerprint(&config, NodeId::from_u128(1), None).unwrap(),
            region: "eu",
            alloc_dir: Path::new("/data/id"),
            plugin_socket,
            parent_cgroup: Some("tentpeg"),
            inherited: &map(&[&inherited[..], &secrets].concat()),
            env_denylist: &config.env_denylist,
            denied_envvars: &["OPS_*".into()],
        },
    )?)
}

fn variables(env: &[(&str, &str)]) -> Result<Variables, Error> {
    with_environment(env, |environment| Ok(environment.into_variables()))
}

#[test]
fn a_task_gets_exactly_these_variables() {
    let expected = "\
        HOME=/root
        NOMAD_ADDR_http=127.0.0.1:20001
        NOMAD_ADDR_my_db=[::1]:5432
        NOMAD_ALLOC_DIR=/data/id/alloc
        NOMAD_ALLOC_ID=abcdef12-0000-0000-0000-000000000000
        NOMAD_ALLOC_INDEX=2
        NOMAD_ALLOC_NAME=shop.store[2]
        NOMAD_ALLOC_PORT_http=80
        NOMAD_ALLOC_PORT_my_db=5432
        NOMAD_CPU_CORES=0-2,7
        NOMAD_CPU_LIMIT=4000
        NOMAD_DC=dc1
        NOMAD_GROUP_NAME=store
        NOMAD_HOST_ADDR_http=127.0.0.1:20001
        NOMAD_HOST_ADDR_my_db=[::1]:5432
        NOMAD_HOST_IP_http=127.0.0.1
        NOMAD_HOST_IP_my_db=::1
        NOMAD_HOST_PORT_http=20001
        NOMAD_HOST_PORT_my_db=5432
        NOMAD_IP_http=127.0.0.1
        NOMAD_IP_my_db=::1
        NOMAD_JOB_ID=shop
        NOMAD_JOB_NAME=The shop
        NOMAD_MEMORY_LIMIT=64
        NOMAD_MEMORY_MAX_LIMIT=128
        NOMAD_META_MY_KEY.X=dc1 linux
        NOMAD_META_OWNER=group
        NOMAD_META_TIER=upper
        NOMAD_META_my_key.x=dc1 linux
        NOMAD_META_owner=group
        NOMAD_META_tier=task
        NOMAD_NAMESPACE=prod
        NOMAD_PARENT_CGROUP=tentpeg
        NOMAD_PORT_http=80
        NOMAD_PORT_my_db=5432
        NOMAD_REGION=eu
        NOMAD_SECRETS_DIR=/data/id/db/secrets
        NOMAD_SHORT_ALLOC_ID=abcdef12
        NOMAD_TASK_DIR=/data/id/db/local
        NOMAD_TASK_NAME=db
        PATH=/bin";
    let expected: Vec<_> =
        expected.lines().filter_map(|line| line.trim().split_once('=')).collect();
    assert_eq!(variables(&[]), Ok(map(&expected)));
}

#[test]
fn env_values_see_the_node_the_layers_below_and_each_other() {
    let cases = [
        ("A", "${Z}/a", "r1/a"),
        ("Z", "${meta.rack}", "r1"),
        ("PATH", "${PATH}:/opt", "/bin:/opt"),
        ("NOMAD_DC", "not ${node.datacenter} in ${node.region}", "not dc1 in eu"),
        ("PORT", "${NOMAD_PORT_my-db} ${NOMAD_META_tier}", "5432 task"),
        ("a...b", "dots", "dots"),
        ("INDEXED", r#"${env["a...b"]} ${env.Z} ${attr["kernel.name"]}"#, "dots r1 linux"),
        ("LOOP", "<${LOOP}>", "<${LOOP}>"),
        ("UNKNOWN", "${foo} ${attr.nope} ${MINE-HOST}", "${foo} ${attr.nope} ${MINE-HOST}"),
    ];
    let variables = variables(&cases.map(|(name, text, _)| (name, text))).unwrap();
    for (name, _, expected) in cases {
        assert_eq!(variables[name], expected);
    }
}

#[test]
fn denied_variables_cannot_be_reached_by_reference() {
    let stolen = "${NOMAD_TOKEN} ${NOMAD_TOKEN } ${env.OPS_KEY}";
    let env = [("STOLEN", stolen), ("VAULT_TOKEN", "own"), ("OPS_X", "1"), ("MINE_X", "1")];
    let variables = variables(&env).unwrap();
    assert_eq!((&*variables["STOLEN"], &*variables["VAULT_TOKEN"]), (stolen, "own"));
    assert!(!variables.contains_key("OPS_X") && !variables.contains_key("MINE_X"));
}

#[test]
fn the_command_and_the_user_are_resolved() {
    let config = RawExec {
        command: "${NOMAD_TASK_DIR}/run".into(),
        args: vec!["${USER} ${HOME}".into(), "$${HOME} ${x:-y}".into()],
        work_dir: Some("${NOMAD_ALLOC_DIR}".into()),
        ..RawExec::default()
    };
    let resolved = with_environment(&[("HOME", "/own")], |mut environment| {
        assert_eq!(environment.user()?.as_deref(), Some("r1-user"));
        environment.set_account(&linux::User {
            credentials: linux::Credentials { uid: 70, gid: 70, groups: Vec::new() },
            name: Some("postgres".into()),
            home: Some("/var/lib/postgresql".into()),
        });
        environment.raw_exec(&config)
    })
    .unwrap();
    assert_eq!(resolved.command, "/data/id/db/local/run");
    assert_eq!(resolved.args, ["postgres /own", "${HOME} ${x:-y}"]);
    assert_eq!(resolved.work_dir.as_deref(), Some("/data/id/alloc"));
}

#[test]
fn what_no_program_could_be_given_is_refused_by_name() {
    let refusal = |count: usize, value: &dyn Fn(usize) -> String| {
        let env: Vec<_> = (0..count).map(|n| (format!("V{n}"), value(n))).collect();
        let env: Vec<_> = env.iter().map(|(name, value)| (&**name, &**value)).collect();
        variables(&env).unwrap_err().problem
    };
    assert_eq!(refusal(30, &|n| format!("${{V{0}}}${{V{0}}}", n + 1)), Problem::TooLong);
    assert_eq!(refusal(5000, &|n| format!("${{V{}}}", n + 1)), Problem::TooDeep);
    let copies = |n| if n == 0 { "x".repeat(100_000) } else { "${V0}".to_owned() };
    assert_eq!(refusal(100, &copies), Problem::TooMuch);
    assert_eq!(variables(&[("A=B", "")]).unwrap_err().problem, Problem::BadName);
    let error = variables(&[("KEY", "secret\0")]).unwrap_err();
    assert_eq!(error.to_string(), r#"env "KEY" cannot be used: it holds a NUL character"#);
}

#[test]
fn a_plugin_is_told_its_endpoint_and_can_refer_to_it() {
    let (socket, env) = (Path::new("/run/csi.sock"), [("FLAG", "-e=${CSI_ENDPOINT}")]);
    let variables = with_socket(Some(socket), &env, |it| Ok(it.into_variables())).unwrap();
    assert_eq!(variables["CSI_ENDPOINT"], "unix:///run/csi.sock");
    assert_eq!(variables["FLAG"], "-e=unix:///run/csi.sock");
}

#[test]
fn a_destination_is_interpolated() {
    let mount = VolumeMount {
        volume: "data".into(),
        destination: "${NOMAD_TASK_DIR}/${DIR}".into(),
        read_only: false,
        propagation: Propagation::Private,
        subpath: None,
    };
    let destination = with_environment(&[("DIR", "pg")], |it| it.destination(&mount));
    assert_eq!(destination.unwrap(), "/data/id/db/local/pg");
}

#[test]
fn a_container_gets_its_own_paths_and_addresses_and_nothing_of_the_agents() {
    let docker = |network| Driver::Docker(Box::new(Container { network, ..Container::default() }));
    let mapped =
        ContainerNetwork { port_map: [("http".into(), 8080)].into(), ..Default::default() };
    let old = ContainerNetwork { own_ports: vec!["my-db".into()], ..Default::default() };
    let mut job = job(Task { driver: docker(mapped), ..task(&[("SEEN", "${HOME}")]) });
    job.spec.groups[0].tasks.push(Task { name: "side".into(), driver: docker(old), ..task(&[]) });

    let interface = Some(("eth0", [172, 26, 64, 2].into()));
    let variables = with_job(&job, None, interface, |it| Ok(it.into_variables())).unwrap();
    for (name, expected) in [
        ("NOMAD_ALLOC_DIR", "/alloc"),
        ("NOMAD_TASK_DIR", "/local"),
        ("NOMAD_SECRETS_DIR", "/secrets"),
        ("NOMAD_PORT_http", "8080"),
        ("NOMAD_HOST_PORT_http", "20001"),
        ("NOMAD_ALLOC_INTERFACE_http", "eth0"),
        ("NOMAD_ALLOC_ADDR_http", "172.26.64.2:8080"),
        ("NOMAD_ADDR_side_my_db", "[::1]:5432"),
        ("SEEN", "${HOME}"),
    ] {
        assert_eq!(variables[name], expected, "{name}");
    }
    assert!(variables.keys().all(|name| name.starts_with("NOMAD_") || name == "SEEN"));
}
