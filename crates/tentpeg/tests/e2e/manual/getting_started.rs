//! Types `docs/getting-started.md` into one shell, and compares the output with the page's.
//!
//! The test stands in for the package and for systemd, in an `/etc` and a `/var/lib` of its own.

use std::fs;
use std::io::Write;
use std::process::{Child, Command, Stdio};

use testkit::{isolated, scratch, wait_for, wait_for_ok};

use super::pages::Page;
use crate::harness::*;

const INSTALL: &str = r#"
mkdir bin lib home
ln -s "$BINARY" bin/tentpeg
cp -a /etc etc
mount --bind etc /etc
mount --bind lib /var/lib
rm -rf etc/tentpeg.d
install -D -t etc/tentpeg.d "$PACKAGING/tentpeg.hcl"
PATH=$PWD/bin:$PATH
cd home

service=
stop_service() { [ -z "$service" ] || { kill "$service"; wait "$service"; }; }
systemctl() {
    stop_service
    # This machine has no default route.
    tentpeg $(sed -n 's/^ExecStart=[^ ]*//p' "$PACKAGING/tentpeg.service") -network-interface=lo \
        >> journal 2>&1 &
    service=$!
}
"#;

/// Commands that only look. A reader is slower than this test, so it looks until it sees the same.
const LOOKS: [&str; 4] = [" status", " logs", " why", " audit"];

struct Shell(Child);

impl Shell {
    fn start() -> Self {
        let mut bash = Command::new("bash");
        bash.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("HERE", scratch());
        bash.env("BINARY", BINARY).env("PACKAGING", in_checkout("packaging"));
        Self(bash.current_dir(scratch()).stdin(Stdio::piped()).spawn().unwrap())
    }

    /// Returns whether every command succeeded, and all that they printed.
    fn type_in(&mut self, lines: &str) -> (bool, String) {
        write_file("typed", lines);
        let verdict = write_file("verdict", "");
        let run = "ok=true; trap ok=false ERR; . $HERE/typed </dev/null >$HERE/printed 2>&1";
        writeln!(self.0.stdin.as_ref().unwrap(), "{run}; echo $ok >$HERE/verdict").unwrap();
        let is_ok = wait_for(lines, || fs::read_to_string(&verdict).ok()?.trim().parse().ok());
        (is_ok, fs::read_to_string(scratch().join("printed")).unwrap())
    }

    fn run(&mut self, lines: &str) -> String {
        let (is_ok, printed) = self.type_in(lines);
        assert!(is_ok, "{lines}\n{printed}");
        printed
    }

    fn expect(&mut self, command: &str, shown: &[&str]) {
        let mut compare = || {
            let (_, printed) = self.type_in(command);
            let is_alike = fits(shown, &Vec::from_iter(printed.lines()));
            if is_alike { Ok(()) } else { Err(printed) }
        };
        if LOOKS.iter().any(|look| command.contains(look)) {
            wait_for_ok(command, compare);
        } else if let Err(printed) = compare() {
            panic!("{command}\n{printed}");
        }
    }

    fn play(&mut self, session: &str) {
        for exchange in format!("\n{session}").split("\n$ ").skip(1) {
            match Vec::from_iter(exchange.lines()).split_first().unwrap() {
                (command, []) => drop(self.run(command)),
                (command, shown) => self.expect(command, shown),
            }
        }
    }

    fn wait_for_agent(&mut self) {
        self.expect("tentpeg node status -t '{{range .}}{{.Status}}{{end}}'", &["ready"]);
        volume::wait_for_the_default_pool();
    }
}

/// `...` stands for any lines.
fn fits(shown: &[&str], printed: &[&str]) -> bool {
    match (shown, printed) {
        ([], _) => printed.is_empty(),
        (["...", rest @ ..], _) => (0..=printed.len()).any(|at| fits(rest, &printed[at..])),
        ([line, shown @ ..], [same, printed @ ..]) => is_like(line, same) && fits(shown, printed),
        (_, []) => false,
    }
}

/// A word with a digit, such as an id or a time, stands for any word, and so does a unit of size.
fn is_like(shown: &str, printed: &str) -> bool {
    let varies = |word: &str| word.contains(|it: char| it.is_ascii_digit()) || word.ends_with("iB");
    let [shown, printed] = [shown, printed].map(|line| Vec::from_iter(line.split_whitespace()));
    shown.len() == printed.len()
        && shown.iter().zip(printed).all(|(word, same)| varies(word) || *word == same)
}

#[track_caller]
fn assert_one_process_has_counted(log: &str) {
    let lines = Vec::from_iter(log.lines().skip(1));
    let pid = lines[0].split(' ').nth(1).unwrap();
    for (line, count) in lines.iter().zip(1..) {
        let is_next = line.ends_with(&format!(" {count}."));
        assert!(line.starts_with(&format!("Process {pid} ")) && is_next, "{log}");
    }
}

#[test]
fn the_page_takes_a_newcomer_from_a_first_job_to_a_lasting_service() {
    isolated(|| {
        let (page, mut shell) = (Page::named("docs/getting-started.md"), Shell::start());
        shell.run(INSTALL);
        // `scripts/test-install` tries the first block.
        for block in page.blocks().skip(1) {
            match block.language {
                "sh" => drop(shell.run(block.code)),
                "console" => shell.play(block.code),
                _ => {}
            }
            if block.code.ends_with("&\n") || block.code.contains("systemctl") {
                shell.wait_for_agent();
            }
            if block.code.contains("node audit") || block.code.contains("why counter") {
                assert_one_process_has_counted(&shell.run("tentpeg alloc logs -job counter"));
            }
        }
        let ui = page.text.split(['<', '>']).find(|it| it.starts_with("http://")).unwrap();
        assert!(HTTP.get(ui).send().unwrap().text().unwrap().contains("<title>"));

        shell.run("stop_service; tentpeg agent -config /etc/tentpeg.d -recover=cleanup");
        assert!(shell.0.wait().unwrap().success());
        wait_until_nothing_is_left();
    });
}
