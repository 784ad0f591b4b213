use proptest::prelude::*;

use super::*;

#[track_caller]
fn is_refused<T: std::fmt::Debug>(result: Result<T, BadSetting>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_volume_driver_makes_a_relative_source_a_name() {
    let source = |text, driver| ContainerMount::parse(text, driver).unwrap().source;
    let bind = |path: &str, propagation| MountSource::Bind { path: path.into(), propagation };
    let named = NamedVolume { name: "data".into(), ..Default::default() };
    assert_eq!(source("data:/d", None), bind("data", Propagation::Private));
    assert_eq!(source("/:/d:ro,rslave", Some("pxd")), bind("/", Propagation::HostToTask));
    assert_eq!(source("/s:/d:Z,shared", None), bind("/s", Propagation::Bidirectional));
    assert_eq!(source("data:/d", Some("local")), MountSource::Volume(named.clone()));
    assert_eq!(
        source("data:/d:nocopy", Some("pxd")),
        MountSource::Volume(NamedVolume { driver: Some("pxd".into()), no_copy: true, ..named })
    );
    assert!(ContainerMount::parse("a:/b:ro,rw", None).unwrap().read_only);
}

#[test]
fn a_bad_mount_says_which_part_is_wrong() {
    for (text, driver, words) in [
        ("/data", None, "is not SOURCE:TARGET"),
        (":/data", Some("local"), "is not SOURCE:TARGET"),
        ("a:/b:ro:z", None, "is not SOURCE:TARGET"),
        ("a:b", None, r#""b" is not an absolute path"#),
        ("a:/./", None, "cannot be the root"),
        ("a:/b/../..", None, r#"cannot hold "..""#),
        ("a:/b:noexec", None, r#""noexec" is not an option of a bind"#),
        ("a:/b:rshared", Some("local"), "is not an option of a volume"),
        ("../a:/b", Some("local"), "is not a volume's name"),
    ] {
        is_refused(ContainerMount::parse(text, driver), words);
    }
}

#[test]
fn limits_hosts_and_security_options_are_read_as_docker_reads_them() {
    let limit = |soft, hard| Ok(Ulimit { resource: "RLIMIT_NOFILE".into(), soft, hard });
    assert_eq!(Ulimit::parse("nofile", "7"), limit(7, 7));
    assert_eq!(Ulimit::parse("nofile", "7:-1"), limit(7, u64::MAX));
    is_refused(Ulimit::parse("nofile", "-1:7"), "above its hard");
    is_refused(Ulimit::parse("nofile", "1:2:3"), "is not a number");
    is_refused(Ulimit::parse("files", "1"), "is not a limit");

    let address = |text| ExtraHost::parse(text).unwrap().address.map(|it| it.to_string());
    assert_eq!(address("db:10.0.0.1").as_deref(), Some("10.0.0.1"));
    assert_eq!(address("db:::1").as_deref(), Some("::1"));
    assert_eq!(address("db=[::1]").as_deref(), Some("::1"));
    assert_eq!(address("node:host-gateway"), None);
    is_refused(ExtraHost::parse("db:elsewhere"), "is not NAME:ADDRESS");

    let option = SecurityOption::parse;
    assert_eq!(option("no-new-privileges:true"), Ok(SecurityOption::NoNewPrivileges(true)));
    assert_eq!(option("seccomp=/a:b"), Ok(SecurityOption::SeccompFile("/a:b".into())));
    is_refused(option("apparmor=strict"), "is not supported");
}

#[test]
fn only_what_a_namespace_has_a_copy_of_is_a_containers_sysctl() {
    for name in ["net.core.somaxconn", "kernel.shmmax", "fs.mqueue.msg_max"] {
        assert_eq!(check_sysctl(name, "1 2"), Ok(()));
    }
    for name in ["vm.swappiness", "kernel.core_pattern", "net./../kernel/panic", "net."] {
        is_refused(check_sysctl(name, "1"), "its own copy");
    }
}

proptest! {
    #[test]
    fn a_local_volume_is_one_file_name(text in "[a./é\n]{0,3}:/?[a./]{1,4}(:[row,]{0,3})?") {
        if let Ok(mount) = ContainerMount::parse(&text, Some("local")) {
            prop_assert!(mount.target.starts_with('/') && !mount.target.contains("/../"));
            if let MountSource::Volume(NamedVolume { name, .. }) = mount.source {
                prop_assert!(name.starts_with('a') && !name.contains(['/', '\n']));
            }
        }
    }

    #[test]
    fn what_goes_in_a_file_of_etc_is_one_word(word in "[a1.# \t\né]{0,3}") {
        let dns = Dns { searches: vec![word.clone()], ..Default::default() };
        let host = ExtraHost::parse(&format!("{word}:::1"));
        if dns.check().is_ok() || host.is_ok() || check_hostname(&word).is_ok() {
            prop_assert!(!word.is_empty() && !word.contains(char::is_whitespace));
        }
    }
}
