//! Services that run from the first round to the last. Each appends numbered rows to its volume, and
//! keeps notes outside all that Tentpeg owns.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use serde_json::json;
use testkit::{scratch, wait_for_ok};

use super::cast::{Cluster, LASTING_PROFILE, Node, keepers_of, marked};
use super::faults::kill_all;
use crate::harness::{Job, Volume, volume};
use crate::pools::site::volume_of;
use crate::storage::cast::STRICT;

/// The first resident. Its keeper is never killed, so that a slow leak can show.
pub const ELDEST: &str = "steady-pool";
/// The indexes of all the others.
pub const MORTAL: Range<usize> = 1..Node::BOTH.len() * Kind::ALL.len();
/// How many volumes each node's disk holds for them.
pub const LOCAL_VOLUMES: u64 = 2;

/// Every process of a run inherits its lock. A write that fails ends the run.
const SCRIPT: &str = r#"
    note() { echo "$*" >> "$NOTES"; }
    exec 9>> "$NOTES.lock"
    "$FLOCK" --nonblock 9 || note overlaps 0
    : >> data/rows
    row=$(wc -l < data/rows)
    seq "$row" | cmp -s - data/rows || note garbled "$row"
    note found "$row"
    while row=$((row + 1)); echo "$row" >> data/rows && "$SYNC" data/rows; do
        note synced "$row"
        echo "$row"
        sleep 1
    done
    exit 1"#;

#[derive(Clone, Copy)]
enum Kind {
    Pool,
    Container,
    Csi,
}

impl Kind {
    const ALL: [Self; 3] = [Self::Pool, Self::Container, Self::Csi];

    fn name(self) -> &'static str {
        ["pool", "container", "csi"][self as usize]
    }
}

pub struct Residents(Vec<Resident>);

struct Resident {
    name: String,
    node: Node,
    job: Job,
    volume: String,
    /// The runs that it must come to have had, and the most that its faults account for.
    fewest_runs: u64,
    most_runs: u64,
}

impl Residents {
    /// Starts one of each kind on each node.
    pub fn settle(cluster: &Cluster) -> Self {
        fs::create_dir(notes_directory()).unwrap();
        cluster.apply_profiles(None);
        let on = |node| Kind::ALL.map(|kind| Resident::new(cluster, node, kind));
        let mut residents = Self(Node::BOTH.into_iter().flat_map(on).collect());
        residents.start(cluster);
        residents
    }

    fn start(&mut self, cluster: &Cluster) {
        for resident in &mut self.0 {
            resident.excuse();
            cluster.server.submit(&resident.job);
        }
        self.check();
    }

    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(|resident| resident.name.clone()).collect()
    }

    pub fn volumes(&self) -> Vec<String> {
        self.0.iter().map(|resident| resident.volume.clone()).collect()
    }

    pub fn excuse_all_on(&mut self, node: Node) {
        self.0.iter_mut().filter(|resident| resident.node == node).for_each(Resident::excuse);
    }

    /// Returns whether it had one.
    pub fn kill_keeper(&mut self, index: usize) -> bool {
        let resident = &mut self.0[index];
        let keepers = keepers_of(&resident.name);
        if !keepers.is_empty() {
            resident.excuse();
        }
        kill_all(keepers)
    }

    /// Waits until each has made the restart that it owes, and has synced a new row. None may have
    /// restarted for any other cause.
    #[track_caller]
    pub fn check(&mut self) {
        let earlier: Vec<_> = self.0.iter().map(|resident| resident.history().synced).collect();
        for (resident, earlier) in self.0.iter_mut().zip(earlier) {
            let Resident { name, fewest_runs, most_runs, .. } = &*resident;
            resident.most_runs =
                wait_for_ok(&format!("{name} writes in run {fewest_runs}"), || {
                    let history @ History { runs, synced } = resident.history();
                    assert!(runs <= *most_runs, "{name} was disturbed: it has had {runs} runs");
                    let is_writing = runs >= *fewest_runs && synced > earlier;
                    if is_writing { Ok(runs) } else { Err(format!("{history:?}")) }
                });
        }
    }

    /// Has each find its rows again after a full release, so that no cache can answer for them.
    #[track_caller]
    pub fn check_on_fresh_mounts(&mut self, cluster: &Cluster) {
        self.stop(cluster);
        self.start(cluster);
    }

    #[track_caller]
    pub fn stop(&self, cluster: &Cluster) {
        self.0.iter().for_each(|resident| cluster.server.stop_job(&resident.name));
        self.volumes().iter().for_each(|id| cluster.wait_until_released(id));
        volume::wait_until_all_are_released();
    }

    pub fn summary(&self) -> String {
        let line = |resident: &Resident| {
            let History { runs, synced } = resident.history();
            format!("{} has its {synced} rows, from {runs} runs", resident.name)
        };
        self.0.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

impl Resident {
    fn new(cluster: &Cluster, node: Node, kind: Kind) -> Self {
        let name = format!("{}-{}", node.name(), kind.name());
        let env = json!({
            "NOTES": notes_directory().join(&name),
            "FLOCK": testkit::program("flock"),
            "SYNC": testkit::program("sync"),
        });
        let task = marked(&name, SCRIPT).with(json!({ "Env": env }));
        let (job, volume) = match kind {
            Kind::Pool => {
                (Job::service(&name, task).with_pool_volume(LASTING_PROFILE), volume_of(&name, 0))
            }
            Kind::Container => {
                let notes = format!("{0}:{0}", notes_directory().display());
                let task =
                    cluster.in_container(task).with(json!({ "Config": { "volumes": [notes] } }));
                let job = Job::service(&name, task).on_the_bridge();
                (job.with_pool_volume(LASTING_PROFILE), volume_of(&name, 0))
            }
            Kind::Csi => {
                let volume = Volume::of_plugin(STRICT, &name);
                cluster.create(&volume);
                (Job::service(&name, task).mounting(&volume, "data"), volume.id)
            }
        };
        let job = job.tireless().on(cluster.node(node));
        Self { name, node, job, volume, fewest_runs: 0, most_runs: 0 }
    }

    /// Allows one more run, and expects one that has not yet begun.
    fn excuse(&mut self) {
        self.fewest_runs = self.history().runs + 1;
        self.most_runs += 1;
    }

    #[track_caller]
    fn history(&self) -> History {
        let notes = fs::read_to_string(notes_directory().join(&self.name)).unwrap_or_default();
        History::of(&notes).unwrap_or_else(|fault| panic!("{}: {fault}", self.name))
    }
}

fn notes_directory() -> PathBuf {
    scratch().join("residents")
}

#[derive(Debug, Default, PartialEq)]
struct History {
    runs: u64,
    /// The latest row.
    synced: u64,
}

impl History {
    fn of(notes: &str) -> Result<Self, String> {
        let mut history = Self::default();
        for line in notes.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            let (verb, row) = line.split_once(' ').unwrap();
            let (row, synced) = (row.parse().unwrap(), history.synced);
            match verb {
                "found" if row >= synced => history.runs += 1,
                "found" => return Err(format!("{synced} rows were synced, and {row} are left")),
                "synced" if row > synced => history.synced = row,
                "garbled" => return Err(format!("its {row} rows are not those that it wrote")),
                _ => return Err(format!("two copies ran at once, after row {synced}")),
            }
        }
        Ok(history)
    }
}

#[test]
fn a_history_shows_a_lost_row_and_a_second_copy() {
    let good = "found 0\nsynced 1\nsynced 2\nfound 3\nsynced 4\n";
    assert_eq!(History::of(&format!("{good}syn")), Ok(History { runs: 2, synced: 4 }));
    for line in ["found 3\n", "synced 4\n", "overlaps 0\n", "garbled 4\n"] {
        History::of(&format!("{good}{line}")).unwrap_err();
    }
}
