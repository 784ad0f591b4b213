//! What is in the .deb and the tarball. They are unpacked, and never installed on the host.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use testkit::{isolated, program, scratch};

use super::{Packages, installed};
use crate::harness::host::Mounted;
use crate::harness::*;
use crate::manual::Page;

const CONFIG: &str = include_str!("../../../../../packaging/tentpeg.hcl");

const IN_BOTH: [&str; 8] = [
    "lib/systemd/system/tentpeg.service",
    "lib/systemd/system/tentpeg-tasks.service",
    "share/fish/vendor_completions.d/tentpeg.fish",
    "share/man/man1/tentpeg.1.gz",
    "share/doc/tentpeg/LICENSE",
    "share/doc/tentpeg/docs/configuration.md",
    "share/doc/tentpeg/docs/reference/install.md",
    "share/doc/tentpeg/examples/counter.nomad.hcl",
];

#[test]
fn both_packages_are_whole_and_run_the_readmes_example_with_no_checkout() {
    isolated(|| {
        let Some(Packages { tarball, deb }) = Packages::build() else { return };
        let [Some(analyze), Some(man)] = ["systemd-analyze", "man"].map(program) else { return };
        let (usr, local) = (scratch().join("deb/usr"), scratch().join("local"));
        fs::create_dir(&local).unwrap();
        Program::new("dpkg-deb").run(&["--raw-extract", &deb, "deb"]).succeeds();
        Program::new("tar").run(&["-xf", &tarball, "--strip-components=1", "-Clocal"]).succeeds();

        for prefix in [&usr, &local] {
            IN_BOTH.iter().for_each(|file| assert!(prefix.join(file).is_file(), "{file}"));
        }
        assert!(usr.join("share/zsh/vendor-completions/_tentpeg").is_file());
        assert!(local.join("share/zsh/site-functions/_tentpeg").is_file());
        assert!(read("local/share/tentpeg/tentpeg.hcl").contains("/usr/local/share/doc"));
        assert_eq!(read("deb/etc/tentpeg.d/tentpeg.hcl"), CONFIG);
        assert_eq!(read("deb/DEBIAN/conffiles"), "/etc/tentpeg.d/tentpeg.hcl\n");
        assert!(read("deb/DEBIAN/control").contains("\nDepends: libc6 (>= "));
        let notices = read("local/share/doc/tentpeg/THIRD-PARTY-NOTICES");
        assert!(notices.contains("\nring 0.") && notices.contains("Mozilla Public License"));
        assert!(!notices.contains("\nproptest "), "it is only in the tests");

        let page = Program::new(man).env("MANPATH", "local/share/man").env("MANWIDTH", "100");
        let page = page.run(&["--warnings", "tentpeg-job-run"]).exits_with(0);
        assert_eq!(page.stderr, "");
        assert!(page.stdout.contains(" -detach") && !page.stdout.contains("--"), "{}", page.stdout);
        assert_eq!(completions("job sta"), "start status");
        assert_eq!(completions("job run -deta"), "-detach");
        assert_eq!(completions("agent -recover sh"), "shutdown");

        {
            let _installed = Mounted::bind(&local, Path::new("/usr/local"));
            let units = ["tentpeg.service", "tentpeg-tasks.service"];
            let verdict = Program::new(analyze).run(&[&["verify"], &units[..]].concat());
            let complaints = verdict.exits_with(0).stderr;
            assert!(!complaints.contains("tentpeg"), "{complaints}");
        }

        let binaries = [usr.join("bin/tentpeg"), local.join("bin/tentpeg")];
        let example = Page::named("README.md").block_with("job init").to_owned();
        let _hidden = Mounted::new("tmpfs", &in_checkout("."), "size=1m");
        for binary in binaries.into_iter().chain(installed().filter(|it| it.exists())) {
            run_example(&example, &binary);
        }
    });
}

fn read(path: &str) -> String {
    fs::read_to_string(scratch().join(path)).unwrap()
}

/// What bash offers for the last word, sorted.
fn completions(words: &str) -> String {
    let script = format!(
        r#"source local/share/bash-completion/completions/tentpeg
        COMP_WORDS=(tentpeg {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _tentpeg tentpeg "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        printf '%s\n' "${{COMPREPLY[@]}}" | sort | xargs"#
    );
    Program::new("bash").run(&["-c", &script]).succeeds().trim().to_owned()
}

fn run_example(example: &str, binary: &Path) {
    let mut agent = Program::new(binary).start(&["agent", "-dev"]);
    volume::wait_for_the_default_pool();

    let path = format!("{}:/usr/bin:/bin", binary.parent().unwrap().display());
    let script = format!("cd \"$(mktemp -d)\"\n{example}");
    let output = Program::new("sh").env("PATH", &path).run(&["-ec", &script]).succeeds();
    assert!(output.contains("has counted to 1."), "{output}");
    agent.signal(Signal::INT).wait().succeeds();
    wait_until_nothing_is_left();
}

#[test]
fn the_configuration_is_valid_as_it_stands_and_with_every_setting_uncovered() {
    isolated(|| {
        let tentpeg = Program::tentpeg();
        tentpeg.run(&["tls", "ca", "create"]).succeeds();
        tentpeg.run(&["tls", "cert", "create", "-server"]).succeeds();
        let uncovered = CONFIG.lines().map(|line| match line.trim_start().strip_prefix('#') {
            Some(rest) if is_setting(rest) => format!("{rest}\n"),
            _ => format!("{line}\n"),
        });
        let uncovered: String = uncovered.collect();
        assert!(uncovered.contains("\nacl {\n  enabled = true\n}\n"), "{uncovered}");

        for text in [CONFIG, &uncovered] {
            let text = text.replace("/etc/tentpeg.d", scratch().to_str().unwrap());
            write_file("tentpeg.hcl", &text);
            let verdict = tentpeg.run(&["config", "validate", "tentpeg.hcl"]).exits_with(0);
            let said = verdict.stdout + &verdict.stderr;
            assert!(!said.contains("ignor"), "{said}");
        }
    });
}

/// Prose begins with an odd number of spaces, and a setting with an even one.
fn is_setting(comment: &str) -> bool {
    !comment.is_empty() && (comment.len() - comment.trim_start().len()).is_multiple_of(2)
}
