//! The protocol, and exec.

use std::fs::File;
use std::io::{self, Write};

use keeper::{Connection, Event, ExecPipes, Launch, Phase, Terminal};
use model::{Exit, Signal};
use rustix::net::{SendFlags, send as send_packet};
use testkit::{marker, pids_with, wait_until};

use crate::node::*;

pub fn connect(node: &Node, launch: &Launch) -> Connection {
    let connection = node.run_dir.connect(&launch.attempt).unwrap().unwrap();
    assert!(matches!(state(&connection).phase, Phase::Running { .. }));
    connection
}

pub fn exec(connection: &Connection, script: &str) -> ExecPipes {
    let (pipes, stdio) = ExecPipes::open().unwrap();
    connection.exec("sh", &["-c".to_owned(), script.to_owned()], stdio).unwrap();
    pipes
}

pub fn read_all(pipe: File) -> String {
    rustix::io::ioctl_fionbio(&pipe, false).unwrap();
    io::read_to_string(pipe).unwrap()
}

pub fn ended(code: i32, signal: Option<i32>) -> Option<Event> {
    Some(Event::ExecEnded(Exit { code, signal, oom_killed: false }))
}

#[test]
fn an_exec_runs_as_the_task_does_and_answers_its_exit() {
    on_each_layout(|node| {
        let credentials = Some(linux::Credentials { uid: NOBODY, gid: NOBODY, groups: vec![] });
        let mut launch = Launch { credentials, ..node.script(1, "exec sleep 1000") };
        launch.env.insert("WORD".into(), "peg".into());
        let (pid, connection) = node.start(&launch);
        let script =
            "read line; echo $line $WORD $(id -u) $(pwd); cat /proc/self/cgroup >&2; exit 4";
        let ExecPipes { mut stdin, stdout, stderr } = exec(&connection, script);
        stdin.write_all(b"tent\n").unwrap();
        assert_eq!(event(&connection), ended(4, None));
        assert_eq!(read_all(stdout), format!("tent peg 65534 {}\n", node.home.display()));
        assert_eq!(
            read_all(stderr),
            std::fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap()
        );

        connection.exec("absent", &[], ExecPipes::open().unwrap().1).unwrap();
        let reason = "cannot find \"absent\" in the PATH".to_owned();
        assert_eq!(event(&connection), Some(Event::Refused { reason }));

        // Quoted whole, this name would not fit in the answer's packet.
        connection.exec(&"\u{7f}".repeat(100_000), &[], ExecPipes::open().unwrap().1).unwrap();
        assert!(matches!(event(&connection), Some(Event::Refused { .. })));
    });
}

#[test]
fn an_exec_on_a_terminal_is_resized_and_interrupted() {
    on_a_node(|node| {
        let (_, connection) = node.start(&node.script(1, "exec sleep 1000"));
        let (terminal, stdio) = Terminal::open().unwrap();
        terminal.resize(30, 100).unwrap();
        let script = "stty size; read line; stty size; exec cat".to_owned();
        connection.exec("sh", &["-c".to_owned(), script], stdio).unwrap();
        let mut screen = String::new();
        let mut await_text = |text: &str| {
            wait_until(text, || {
                let mut buffer = [0; 256];
                let count = terminal.read(&mut buffer).unwrap_or(0);
                screen += str::from_utf8(&buffer[..count]).unwrap();
                screen.contains(text)
            });
        };
        await_text("30 100");
        terminal.resize(40, 120).unwrap();
        terminal.write(b"\n").unwrap();
        await_text("40 120");
        terminal.write(b"ping\n").unwrap();
        await_text("ping\r\nping");
        terminal.write(b"\x03").unwrap();
        assert_eq!(event(&connection), ended(130, Some(2)));
        wait_until("the output ends", || terminal.read(&mut [0; 256]).is_ok_and(|n| n == 0));
    });
}

#[test]
fn an_exec_dies_with_its_connection_or_with_the_task() {
    on_a_node(|node| {
        let launch = node.script(1, "exec sleep 1000");
        let (pid, main) = node.start(&launch);
        let (marker, connection) = (marker(), connect(&node, &launch));
        let _pipes = exec(&connection, &format!("sleep 1000 {marker} | sleep 1000 {marker}"));
        wait_until("the command runs", || pids_with(&marker).len() == 2);
        exec(&connection, "true");
        assert!(matches!(event(&connection), Some(Event::Refused { .. })));
        drop(connection);
        wait_until("the command dies", || pids_with(&marker).is_empty());

        let connection = connect(&node, &launch);
        let _pipes = exec(&connection, &format!("exec sleep 1000 {marker}"));
        wait_until("the command runs", || pids_with(&marker).len() == 1);
        send(pid, Signal::Hup);
        assert_eq!(event(&connection), ended(137, Some(9)));
        assert_eq!(
            [outcome(&main).ending, outcome(&connection).ending],
            [signalled(1), signalled(1)]
        );
    });
}

#[test]
fn unknown_requests_and_fields_are_tolerated() {
    on_a_node(|node| {
        let (_, connection) = node.start(&node.script(1, "exec sleep 1000"));
        let ask = |packet: &str| {
            send_packet(&connection, packet.as_bytes(), SendFlags::empty()).unwrap();
            event(&connection).unwrap()
        };
        for packet in [r#"{"checkpoint":{}}"#, "\u{1}not json", &"[".repeat(100_000)] {
            assert_eq!(ask(packet), Event::Unsupported);
        }
        assert!(matches!(ask(r#"{"exec":{"program":"sh","args":[]}}"#), Event::Refused { .. }));
        assert_eq!(ask(r#"{"signal":{"signal":"SIGCONT","new":1}}"#), Event::Signalled);
        assert!(matches!(ask(r#""stop""#), Event::State(state) if state.stop_deadline.is_some()));
    });
}

#[test]
fn a_peer_that_never_reads_holds_up_nobody_and_still_hears_the_end() {
    on_a_node(|node| {
        let launch = node.script(1, "exec sleep 1000");
        let (_, deaf) = node.start(&launch);
        // Each round trip of another peer gives the keeper time to take what it will.
        let flood = || (0..1000).take_while(|_| deaf.signal(Signal::Cont).is_ok()).count();
        for _ in 0..10 {
            flood();
            connect(&node, &launch);
        }
        let other = connect(&node, &launch);
        other.stop().unwrap();
        let told = outcome(&other);
        let last = std::iter::from_fn(|| event(&deaf)).last();
        assert!(matches!(last, Some(Event::State(state)) if state.phase == Phase::Ended(told)));
    });
}
