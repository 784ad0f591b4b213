//! `tentpeg doctor`, on hosts that are really broken, and then mended as it says.

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use serde_json::Value;
use testkit::{Etcd, isolated, scratch};

use crate::harness::host::{HungMount, Mounted};
use crate::harness::*;

struct Report(Vec<Value>);

impl Report {
    /// Runs `launcher`, which ends in the binary, on a configuration of its own.
    fn through(launcher: &[&str], config: &str) -> Self {
        let file = tempfile::NamedTempFile::new_in(scratch()).unwrap();
        fs::write(&file, config).unwrap();
        fs::set_permissions(&file, std::os::unix::fs::PermissionsExt::from_mode(0o644)).unwrap();
        let args = [&launcher[1..], &["doctor", "-json", "-config", file.path().to_str().unwrap()]];
        let outcome = Program::new(launcher[0]).run(&args.concat());
        let report: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
        let _exited = outcome.exits_with(if report["Status"] == "failure" { 2 } else { 0 });
        Self(report["Findings"].as_array().unwrap().clone())
    }

    fn of(config: &str) -> Self {
        Self::through(&[BINARY], config)
    }

    fn find(&self, check: &str, phrase: &str) -> Option<&Value> {
        let says = |it: &Value| it["Message"].as_str().unwrap().contains(phrase);
        self.0.iter().find(|it| it["Check"] == check && says(it))
    }

    /// Returns its fix.
    #[track_caller]
    fn has(&self, status: &str, check: &str, phrase: &str) -> &str {
        let found = self.find(check, phrase).filter(|it| it["Status"] == status);
        let found =
            found.unwrap_or_else(|| panic!("no {status} of {check}: {phrase}\n{:#?}", self.0));
        found["Fix"].as_str().unwrap_or_default()
    }

    #[track_caller]
    fn lacks(&self, check: &str, phrase: &str) {
        assert_eq!(self.find(check, phrase), None);
    }
}

/// Runs the first command in a fix, and returns what it prints.
#[track_caller]
fn follow(fix: &str) -> String {
    let command = fix.split('`').nth(1).unwrap().replace("tentpeg ", &format!("{BINARY} "));
    Program::new("sh").run(&["-c", &command]).succeeds()
}

fn node(rest: &str) -> String {
    format!("data_dir = {:?}\nclient {{ enabled = true }}\n{rest}\n", scratch().join("disk/data"))
}

fn both(rest: &str) -> String {
    node(&format!("server {{ enabled = true }}\n{rest}"))
}

fn dialling(servers: &[&str], rest: &str) -> String {
    node(&format!("ports {{ http = 9646 }}\nclient {{ servers = {servers:?} }}\n{rest}"))
}

/// Lays a file that is no program over each program with one of these names.
fn hide(names: &[&str]) -> Vec<Mounted> {
    let places = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
    let paths =
        places.iter().flat_map(|place| names.iter().map(move |it| Path::new(place).join(it)));
    paths
        .filter(|path| path.is_file())
        .map(|it| Mounted::bind(Path::new("/dev/null"), &it))
        .collect()
}

#[test]
fn a_broken_disk_and_a_taken_port_are_mended_by_the_printed_fixes() {
    isolated(|| {
        let (disk, file) = (scratch().join("disk"), write_file("file", ""));
        let _small = Mounted::new("tmpfs", &disk, "size=1m,nr_inodes=50");
        follow(&format!("`mount -o remount,ro,noexec {}`", disk.display()));
        let taken = TcpListener::bind("127.0.0.1:4647").unwrap();
        let config = both(&format!(
            r#"addresses {{ http = "127.0.0.1 192.0.2.1" }}
            allow_insecure = true
            client {{
              reserved {{ memory = 1000000000 }}
              disk "file" {{ path = {file:?} }}
              disk "nfs" {{ path = "/run/nfs", shared = true }}
              host_volume "certs" {{ path = "/run/certs" }}
            }}"#
        ));
        let broken = Report::of(&config);
        for phrase in ["is in memory", "only 1.0 MiB", "inodes", "not a directory", "is missing"] {
            broken.has("failure", "disk", phrase);
        }
        broken.has("warning", "volumes", "/run/certs");
        broken.has("failure", "node", "client.reserved");
        assert!(broken.has("failure", "ports", "192.0.2.1:4646").contains("addresses.http"));
        assert!(follow(broken.has("failure", "ports", ":4647")).contains("127.0.0.1:4647"));
        for fix in ["read-only", "noexec"].map(|phrase| broken.has("failure", "disk", phrase)) {
            assert!(fix.contains(&format!(" {}`", disk.display())), "{fix}");
            follow(fix);
        }
        drop(taken);

        let mended = Report::of(&config);
        mended.lacks("disk", "read-only");
        mended.lacks("disk", "noexec");
        mended.has("ok", "ports", ":4647 is free");
        assert_eq!(disk.read_dir().unwrap().count(), 0);
        assert!(!Path::new("/run/tentpeg").exists());
        assert!(testkit::cgroups().iter().all(|it| !it.to_string_lossy().contains("tentpeg.")));
    });
}

#[test]
fn what_a_host_lacks_is_named_with_or_without_root() {
    isolated(|| {
        let tools = ["prlimit", "setarch", "setpriv"].map(testkit::program);
        let [Some(_), Some(_), Some(_)] = tools else { return };
        let _hidden = hide(&["runc", "crun", "mkfs.ext4"]);
        let _few =
            Mounted::bind(&write_file("pid_max", "999\n"), "/proc/sys/kernel/pid_max".as_ref());
        write_file("net.d/broken.conflist", "{");
        let config = both(r#"client { cni_path = "/run/none", cni_config_dir = "net.d" }"#);
        let low = ["prlimit", "--nofile=512", "--nproc=4000", "setarch", "--uname-2.6", BINARY];
        let report = Report::through(&low, &config);
        report.has("failure", "kernel", "too old");
        assert!(report.has("failure", "limits", "only 512 files").contains("LimitNOFILE"));
        report.has("warning", "limits", "only 4000 processes");
        assert!(report.has("warning", "limits", "pid_max is only 999").contains("sysctl -w"));
        assert!(report.has("warning", "runtime", "no runc").contains(" runc"));
        assert!(report.has("warning", "volumes", "no mkfs.ext4").contains(" e2fsprogs"));
        assert!(report.has("warning", "network", "/run/none").contains("client.cni_path"));
        report.has("warning", "network", "broken.conflist");

        let nobody = [&["setpriv"], &AS_NOBODY[..], &[binary_for_anyone()]].concat();
        let report = Report::through(&nobody, &config);
        report.has("warning", "user", "not root");
        report.has("warning", "runtime", "no runc");
        report.has("ok", "ports", "is free");
        report.lacks("disk", "cannot write");

        let _no_cgroups = Mounted::new("tmpfs", "/sys/fs/cgroup".as_ref(), "");
        let no_devices = r#"mount -t tmpfs none /dev && exec "$0" "$@""#;
        let report = Report::through(&["unshare", "-m", "sh", "-c", no_devices, BINARY], &config);
        report.has("warning", "volumes", "/dev/loop-control");
        follow(report.has("failure", "cgroups", "no cgroup hierarchy"));
        Report::of(&config).lacks("cgroups", "no cgroup hierarchy");
    });
}

#[test]
fn servers_are_dialled_with_the_agents_own_certificates() {
    isolated(|| {
        let tls = |directory: &str, role: &str| {
            let own = format!("{directory}/global-{role}-nomad");
            format!(
                r#"tls {{ rpc = true, ca_file = "{directory}/nomad-agent-ca.pem"
                  cert_file = "{own}.pem", key_file = "{own}-key.pem" }}"#
            )
        };
        for directory in ["ours", "theirs"] {
            let steps = ["ca create", "cert create -server", "cert create -client -days=2"];
            let steps = steps.map(|step| format!("tentpeg tls {step}")).join(" && ");
            follow(&format!("`mkdir {directory} && cd {directory} && {steps}`"));
        }
        let server = Agent::server().config(&tls("ours", "server")).start();
        let (up, closed) = ("127.0.0.1:4647", "127.0.0.1:1");

        let config = dialling(&[up, closed], &tls("ours", "client"));
        let report = Report::of(&config);
        report.has("ok", "servers", "4647 answers, and its clock agrees");
        assert!(report.has("failure", "servers", "refused").contains("client.servers"));
        let renewal = report.has("warning", "certificates", "expires in");
        follow(&renewal.replacen('`', "`cd ours && rm global-client-* && ", 1));
        Report::of(&config).lacks("certificates", "expires in");

        let stranger = Report::of(&dialling(&[up], &tls("theirs", "client")));
        assert!(stranger.has("failure", "servers", "certificate").contains("tls.ca_file"));
        assert!(Report::of(&dialling(&[up], "")).has("failure", "servers", up).contains("tls.rpc"));
        let mixed = tls("theirs", "client").replacen("theirs", "ours", 1);
        Report::of(&dialling(&[up], &mixed)).has("failure", "certificates", "needs replacing");

        let beside = Program::tentpeg().run(&["doctor", "-config", "agent-4646"]).stdout;
        assert!(beside.contains("ok    ports         127.0.0.1:4647 is in use"), "{beside}");
        server.wait_ready();
    });
}

#[test]
fn nothing_that_hangs_holds_up_the_rest() {
    isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let Some(_hung) = HungMount::over(&scratch().join("hung")) else { return };
        let _silent = TcpListener::bind("127.0.0.1:7000").unwrap();
        let endpoints = [&etcd.endpoints()[0], "http://127.0.0.1:1"];
        let on_etcd = both(&format!(
            r#"server {{ store "etcd" {{ endpoints = {endpoints:?} }} }}
            client {{ host_volume "nfs" {{ path = {:?} }} }}"#,
            scratch().join("hung/nfs")
        ));
        let (server, node) = std::thread::scope(|scope| {
            let node = scope.spawn(|| Report::of(&dialling(&["127.0.0.1:7000"], "")));
            (Report::of(&on_etcd), node.join().unwrap())
        });
        assert!(node.has("failure", "servers", "gave no answer").contains("firewall"));
        server.has("failure", "volumes", "hung/nfs gave no answer");
        server.has("ok", "etcd", "lets this server read");
        assert!(server.has("failure", "etcd", "127.0.0.1:1").contains("endpoints"));
        assert!(server.has("failure", "key", "is missing").contains("server.key_file"));
    });
}

#[test]
fn the_packages_configuration_is_the_default_and_its_mistakes_are_located() {
    isolated(|| {
        let _etc = Mounted::new("tmpfs", "/etc".as_ref(), "");
        let doctor = || Program::tentpeg().run(&["doctor"]);
        let validate = || Program::tentpeg().run(&["config", "validate", "/etc/tentpeg.d"]);
        assert!(doctor().stdout.contains("none; assuming a server and a node"));

        write_file("/etc/tentpeg.d/a.hcl", &both("datacentre = \"a\""));
        write_file("/etc/tentpeg.d/b.json", r#"{"log_level": "loud"}"#);
        for said in [doctor().exits_with(2).stdout, validate().exits_with(1).stderr] {
            let wanted = ["a.hcl:4:1", "did you mean \"datacenter\"?", "b.json:1:15"];
            assert!(wanted.iter().all(|it| said.contains(it)), "{said}");
        }
        write_file("/etc/tentpeg.d/a.hcl", &both(""));
        write_file("/etc/tentpeg.d/b.json", r#"{"tls": {"http": true, "cert_file": "/none"}}"#);
        assert!(validate().exits_with(1).stderr.contains("TLS needs tls.key_file"));
        write_file("/etc/tentpeg.d/b.json", "{}");
        assert_eq!(validate().succeeds(), "Configuration is valid!\n");
        assert!(!scratch().join("disk").exists());
    });
}
