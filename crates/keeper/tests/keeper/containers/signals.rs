//! Signals to a program that is pid 1. No test here outlasts its kill timeout.

use keeper::{Connection, Event};
use model::Signal;

use super::*;

#[test]
fn a_program_with_no_handler_ends_as_it_would_if_it_were_not_pid_1() {
    with_runc(|node| {
        let (_, stopped) = node.start(&node.container(1, "exec sleep 1000"));
        let (_, busy) = node.start(&node.container(2, "while :; do /bin/true; done"));
        let (_, signalled_twice) = node.start(&node.container(3, "exec sleep 1000"));
        stopped.stop().unwrap();
        busy.stop().unwrap();
        for signal in [Signal::Winch, Signal::Hup] {
            signalled_twice.signal(signal).unwrap();
            assert_eq!(event(&signalled_twice), Some(Event::Signalled));
        }
        let endings = [stopped, busy, signalled_twice].map(|it| outcome(&it).ending);
        assert_eq!(endings, [signalled(15), signalled(15), signalled(1)]);
    });
}

#[test]
fn a_handler_that_is_installed_after_the_stop_still_gets_it() {
    with_runc(|node| {
        let gate = directory(node.home.join("gate"));
        let script =
            "until test -e /gate/open; do :; done; trap 'exit 7' TERM; while :; do :; done";
        let (_, connection) =
            node.start(&node.container(1, script).binding(Source::at(&gate), "/gate"));
        connection.stop().unwrap();
        assert!(state(&connection).stop_deadline.is_some());
        fs::write(gate.join("open"), "").unwrap();
        assert_eq!(outcome(&connection).ending, exited(7));
    });
}

/// Runs the host's Python, which has SIGTERM blocked when it comes to `program`.
fn start_python(node: &Node, number: u32, program: &str) -> Connection {
    let program = format!(
        "import ctypes, os, time\nfrom signal import *\npthread_sigmask(SIG_BLOCK, [SIGTERM])\n\
         def up(): print('up{number}', flush=True)\n{program}"
    );
    let mut launch = node.container(number, "").running(&["/usr/bin/python3", "-Sc", &program]);
    for path in ["/usr", "/lib", "/lib64"].into_iter().filter(|it| Path::new(it).exists()) {
        launch = launch.binding(Source { read_only: true, ..Source::at(path) }, path);
    }
    node.start(&launch).1
}

#[test]
fn a_program_that_takes_signals_without_a_handler_has_its_time_to_shut_down() {
    if !Path::new("/usr/bin/python3").exists() {
        return testkit::skip("needs /usr/bin/python3");
    }
    with_runc(|node| {
        // Longer than it takes to judge a new program deaf.
        let shut_down = "pthread_sigmask(SIG_UNBLOCK, [SIGTERM]); time.sleep(1.5); os._exit(7)";
        let set = "(ctypes.c_ulong * 16)(1 << SIGTERM - 1)";
        let programs = [
            "up(); sigwait([SIGTERM]); print(sigtimedwait([SIGTERM], 1.5), flush=True); os._exit(7)".to_owned(),
            format!(
                "f = ctypes.CDLL(None).signalfd(-1, {set}, 0); up(); os.read(f, 128); {shut_down}"
            ),
            // This one only holds it off for a while.
            "up()\nwhile not sigpending(): time.sleep(0.01)\n\
             pthread_sigmask(SIG_UNBLOCK, [SIGTERM]); time.sleep(1000)"
                .to_owned(),
        ];
        let connections: Vec<_> =
            (1..).zip(&programs).map(|(number, it)| start_python(&node, number, it)).collect();
        for (number, connection) in (1..).zip(&connections) {
            node.await_output(&format!("up{number}"));
            connection.stop().unwrap();
        }
        let endings: Vec<_> = connections.iter().map(|it| outcome(it).ending).collect();
        assert_eq!(endings, [exited(7), exited(7), signalled(15)], "{}", node.log("stderr.0"));
        assert!(node.log("stdout.0").contains("None"), "the signal came twice");
    });
}
