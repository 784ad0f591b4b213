//! A leased task that appends to a shared volume, and keeps a history outside of it.

use std::collections::HashSet;
use std::fs;

use serde_json::json;
use testkit::{scratch, wait_for};

use crate::harness::{Job, SECOND, Task, Volume};

pub const JOB: &str = "writer";

/// Neither its kill signal nor a dead mount ends it, so it tries for as long as it is let. Each of
/// its processes holds a lock, which shows an overlap too brief for the history's order to show.
const SCRIPT: &str = r#"
    trap '' TERM INT
    read -r run < /proc/sys/kernel/random/uuid
    note() { echo "$1 $NODE $run $row" >> "$HISTORY"; }
    row=0
    exec 9>> "$HISTORY.lock"
    flock --nonblock --conflict-exit-code 9 9
    [ $? = 9 ] && note overlaps
    while :; do
        row=$((row + 1))
        note tries
        printf '\n%s\n' "$run $row" >> data/rows && sync data/rows data && note synced
        sleep 0.2
    done"#;

/// On a busy machine the lease may lapse by itself, which only restarts or moves the task.
pub fn leased(job: Job) -> Job {
    job.with_group(json!({ "Disconnect": { "StopOnClientAfter": 5 * SECOND } }))
}

pub fn job(volume: &Volume) -> Job {
    let env = json!({ "NODE": "${node.unique.name}", "HISTORY": scratch().join("history") });
    let task = Task::shell(SCRIPT).with(json!({ "Env": env })).killed_by("SIGTERM", 1);
    leased(Job::service(JOB, task)).mounting(volume, "data")
}

/// Waits until a row is synced from now on, by a node that `is_wanted`, and returns that node.
#[track_caller]
pub fn wait_for_a_row(is_wanted: impl Fn(&str) -> bool) -> String {
    let before = History::read().0.len();
    wait_for("the writer syncs a row", || {
        let mut later = History::read().0.into_iter().skip(before);
        later.find(|line| line.verb == "synced" && is_wanted(&line.node)).map(|line| line.node)
    })
}

/// What every run of the writer has noted, in the order in which it happened.
pub struct History(Vec<Line>);

#[derive(Debug)]
struct Line {
    verb: String,
    node: String,
    run: String,
    row: String,
}

impl History {
    pub fn read() -> Self {
        Self::parse(&fs::read_to_string(scratch().join("history")).unwrap_or_default())
    }

    fn parse(text: &str) -> Self {
        let parse = |line: &str| {
            let words: Vec<_> = line.split_whitespace().map(str::to_owned).collect();
            let [verb, node, run, row] = words.try_into().unwrap();
            Line { verb, node, run, row }
        };
        Self(text.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(parse).collect())
    }

    pub fn latest_node(&self) -> &str {
        &self.0.last().unwrap().node
    }

    pub fn synced_rows(&self) -> usize {
        self.synced().count()
    }

    pub fn runs(&self) -> usize {
        self.0.chunk_by(|one, next| one.run == next.run).count()
    }

    /// How often a row was synced on another node than the row before it.
    pub fn moves(&self) -> usize {
        self.synced().zip(self.synced().skip(1)).filter(|(one, next)| one.node != next.node).count()
    }

    /// No run was alive after a later one had begun.
    pub fn check_one_at_a_time(&self) -> Result<(), String> {
        let mut runs = HashSet::new();
        let mut firsts = self.0.chunk_by(|one, next| one.run == next.run).map(|lines| &lines[0]);
        let culprit = firsts.find(|line| line.verb == "overlaps" || !runs.insert(&line.run));
        culprit.map_or(Ok(()), |line| Err(format!("two writers at once, at {line:?}")))
    }

    /// Each synced row is in `file`, in its order. Rows that were only tried may be there or not.
    pub fn check_none_is_lost(&self, file: &str) -> Result<(), String> {
        let mut rows = file.lines();
        let is_lost = |line: &&Line| {
            let wanted = format!("{} {}", line.run, line.row);
            !rows.any(|row| row == wanted)
        };
        self.synced().find(is_lost).map_or(Ok(()), |line| Err(format!("{line:?} is lost")))
    }

    fn synced(&self) -> impl Iterator<Item = &Line> {
        self.0.iter().filter(|line| line.verb == "synced")
    }
}

#[test]
fn a_history_shows_a_lost_row_and_a_second_writer() {
    let good = "tries n a 1\nsynced n a 1\ntries n a 2\ntries m b 1\nsynced m b 1\n";
    let history = History::parse(good);
    assert_eq!((history.synced_rows(), history.runs(), history.moves()), (2, 2, 1));
    history.check_one_at_a_time().unwrap();
    history.check_none_is_lost("a 1\n\0\0\nb 1\n").unwrap();
    history.check_none_is_lost("a 2\nb 1\n").unwrap_err();
    history.check_none_is_lost("b 1\na 1\n").unwrap_err();
    for line in ["tries n a 3\n", "overlaps n c 0\n"] {
        History::parse(&format!("{good}{line}")).check_one_at_a_time().unwrap_err();
    }
}
