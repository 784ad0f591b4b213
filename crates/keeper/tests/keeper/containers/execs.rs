//! Commands that enter a container.

use std::io::{ErrorKind, Write};

use keeper::{Event, ExecPipes, WindowSize};
use testkit::{marker, pids_with, wait_for, wait_until};

use super::*;
use crate::requests::{connect, ended, exec, read_all};

/// All that confines a process, but for what `/proc` shows only to its owner.
const SHOW_SELF: &str = "echo $WORD $(id) $PWD; cat /proc/self/cgroup /proc/self/oom_score_adj
    grep -E '^(Cap|Seccomp:|NoNewPrivs)' /proc/self/status
    for kind in pid mnt ipc uts net cgroup; do readlink /proc/self/ns/$kind; done";

#[test]
fn a_command_is_confined_as_the_task_is_and_holds_nothing_of_the_host() {
    with_runc_on_each_layout(|node| {
        let launch = node.container(1, &format!("{SHOW_SELF}; echo up; exec sleep 1000"));
        let launch = Launch { oom_score_adj: 77, ..launch.with_user(1000) };
        let (_, connection) = node.start(&launch);
        node.await_output("up\n");
        let script = format!("{SHOW_SELF}; read word; echo $word; ls /proc/$$/fd >&2; exit 4");
        let ExecPipes { mut stdin, stdout, stderr } = exec(&connection, &script);
        stdin.write_all(b"up\n").unwrap();
        assert_eq!(event(&connection), ended(4, None));
        let seen = read_all(stdout);
        assert_eq!(seen, node.log("stdout.0"));
        assert!(seen.starts_with("peg uid=1000") && seen.contains("Seccomp:\t2"), "{seen}");
        let descriptors = read_all(stderr);
        // The shell parks its own output at 10.
        assert_eq!(Vec::from_iter(descriptors.lines().filter(|it| *it != "10")), ["0", "1", "2"]);

        connection.exec("absent", &[], ExecPipes::open().unwrap().1).unwrap();
        let reason = "\"absent\": executable file not found in $PATH".to_owned();
        assert_eq!(event(&connection), Some(Event::Refused { reason }));
    });
}

#[test]
fn a_terminal_is_the_containers_own() {
    with_runc(|node| {
        let launch = node.container(1, "exec sleep 1000").with_user(1000);
        let _main = node.start(&launch);
        let connection = node.run_dir.connect(&launch.attempt).unwrap().unwrap();
        assert!(state(&connection).has_own_terminals);
        let open = |program, args: &[String]| {
            let size = WindowSize { rows: 30, columns: 100 };
            connection.exec_in_own_terminal(program, args, size).unwrap();
            wait_for("the keeper answers", || match connection.receive_terminal() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => None,
                answer => Some(answer.unwrap()),
            })
        };
        assert!(open("absent", &[]).is_none());
        assert!(matches!(event(&connection), Some(Event::Refused { .. })));

        let script = "echo $TERM $(stty size) > $(tty); read line; stty size > /dev/tty; exec cat";
        let terminal = open("sh", &["-c".to_owned(), script.to_owned()]).unwrap();
        let mut screen = String::new();
        let mut await_text = |text: &str| {
            wait_until(text, || {
                let mut buffer = [0; 256];
                let size = terminal.read(&mut buffer).unwrap_or(0);
                screen.push_str(str::from_utf8(&buffer[..size]).unwrap());
                screen.contains(text)
            });
        };
        await_text("xterm 30 100");
        terminal.resize(40, 120).unwrap();
        terminal.write(b"\nping\n").unwrap();
        await_text("40 120\r\nping");
        terminal.write(b"\x03").unwrap();
        assert_eq!(event(&connection), ended(130, Some(2)));
    });
}

#[test]
fn a_command_dies_with_its_connection_however_early_or_with_the_task() {
    with_runc(|node| {
        let (launch, marker) = (node.container(1, "exec sleep 1000"), marker());
        let (pid, main) = node.start(&launch);
        let script = format!("sleep 1000 {marker} | sleep 1000 {marker}");
        let is_alone = || launch.cgroup.as_ref().unwrap().pids().unwrap() == [pid].into();
        // Its output closes once the runtime and the command have both ended.
        let early = exec(&connect(&node, &launch), &script);
        assert_eq!(read_all(early.stdout), "");

        let connection = connect(&node, &launch);
        let _pipes = exec(&connection, &script);
        wait_until("the command runs", || pids_with(&marker).len() == 2);
        drop(connection);
        wait_until("the command dies", is_alone);

        let connection = connect(&node, &launch);
        let _pipes = exec(&connection, &script);
        wait_until("the command runs", || pids_with(&marker).len() == 2);
        send(pid, model::Signal::Kill);
        assert_eq!(event(&connection), ended(137, Some(9)));
        assert_eq!(outcome(&main).ending, signalled(9));
    });
}
