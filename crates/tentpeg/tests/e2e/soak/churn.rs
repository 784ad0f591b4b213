//! The work that comes and goes in one round. Its ids are never used again, so that whatever is kept
//! by id piles up.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::cast::{Cluster, marked};
use super::faults::Fault;
use super::schedule::Round;
use crate::harness::script::IDLE;
use crate::harness::{HTTP, Job, SECOND, Task, Volume};
use crate::pools::site::{equal, text, volume_of};
use crate::storage::cast::STRICT;

/// An argument of each task whose keeper may be killed at will.
pub const MARKER: &str = "churn";
/// The service that outlasts the rounds, and is given a new version in each.
pub const ROLLING: &str = "rolling";
pub const ROLLING_COUNT: u32 = 2;

const BATCH_COUNT: u32 = 6;
const SERVICES: [&str; 4] = ["web", "local", "remote", "csi"];
/// The names of passing profiles do come back, since a cluster remembers each by design.
const PROFILE_NAMES: u32 = 3;
const FETCH_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Churn<'a> {
    round: &'a Round,
}

impl<'a> Churn<'a> {
    pub fn new(round: &'a Round) -> Self {
        Self { round }
    }

    fn id(&self, kind: &str) -> String {
        format!("{kind}-{}", self.round.number)
    }

    pub fn volumes(&self) -> [String; 3] {
        [volume_of(&self.id("local"), 0), volume_of(&self.id("remote"), 0), self.id("csi")]
    }

    pub fn start(&self, cluster: &Cluster) {
        let volume = Volume::of_plugin(STRICT, &self.id("csi"));
        cluster.create(&volume);
        let profile = format!("passing-{}", self.round.number % PROFILE_NAMES);
        cluster.apply_profiles(Some(&profile));

        let writer = |kind| {
            Job::service(&self.id(kind), marked(MARKER, &format!("echo row >> data/rows; {IDLE}")))
        };
        let services = [
            self.web(cluster),
            writer("local").with_pool_volume(&profile),
            writer("remote").with_pool_volume(STRICT),
            writer("csi").mounting(&volume, "data"),
        ];
        let placed = services.into_iter().zip(self.round.nodes);
        let placed = placed.map(|(job, node)| job.on(cluster.node(node)));
        for job in placed.chain([self.batch(), self.rolling()]) {
            cluster.server.submit(&job.tireless());
        }
    }

    fn web(&self, cluster: &Cluster) -> Job {
        let id = self.id("web");
        let script = format!("echo {id} > /tmp/index.html; httpd -p 8080 -h /tmp; {IDLE}");
        let check = json!({ "Type": "tcp", "Interval": SECOND, "Timeout": SECOND });
        let service =
            json!({ "Name": id, "Provider": "nomad", "PortLabel": "http", "Checks": [check] });
        let job = Job::service(&id, cluster.in_container(marked(MARKER, &script)));
        job.on_the_bridge().with_group(json!({ "Services": [service] }))
    }

    fn batch(&self) -> Job {
        let task = marked(MARKER, "seq 1000; sleep 0.$NOMAD_ALLOC_INDEX; true");
        spread(Job::batch(&self.id("batch"), task).count(BATCH_COUNT))
    }

    fn rolling(&self) -> Job {
        let template = json!({ "EmbeddedTmpl": self.id("version"), "DestPath": "secrets/version" });
        let task = Task::shell("exec sleep 86400").with(json!({ "Templates": [template] }));
        let update = json!({ "MaxParallel": 1, "MinHealthyTime": SECOND / 5 });
        let job = Job::service(ROLLING, task).count(ROLLING_COUNT);
        spread(job.with(json!({ "Update": update })).with_group(json!({ "Update": update })))
    }

    #[track_caller]
    pub fn wait_until_up(&self, cluster: &Cluster) {
        for id in SERVICES.map(|kind| self.id(kind)) {
            cluster.wait(&format!("{id} runs"), || has_instances(cluster, &id, "running", 1));
        }
        let (web, batch) = (self.id("web"), self.id("batch"));
        cluster.wait(&format!("{web} answers"), || equal(fetch(cluster, &web)?.trim(), &web));
        cluster.wait(&format!("{batch} is complete"), || {
            has_instances(cluster, &batch, "complete", BATCH_COUNT)
        });
        cluster.wait("the deployment has ended", || self.check_deployment(cluster));
    }

    /// A task that loses its directory is rightly found unhealthy.
    fn check_deployment(&self, cluster: &Cluster) -> Result<(), String> {
        let version = cluster.server.try_get(&format!("job/{ROLLING}"))?["Version"].take();
        let latest = cluster.server.try_get(&format!("job/{ROLLING}/deployment"))?;
        let may_fail = self.round.blows[0].faults.contains(&Fault::WipeDataDir);
        let has_ended =
            latest["Status"] == "successful" || may_fail && latest["Status"] == "failed";
        if latest["JobVersion"] == version && has_ended {
            Ok(())
        } else {
            Err(format!("{latest:#}"))
        }
    }

    /// The passing profile goes too, from under its volume.
    pub fn stop(&self, cluster: &Cluster) {
        cluster.apply_profiles(None);
        for id in SERVICES.map(|kind| self.id(kind)) {
            cluster.server.delete(&format!("job/{id}?purge={}", self.round.purges));
        }
    }

    #[track_caller]
    pub fn wait_until_released(&self, cluster: &Cluster) {
        self.volumes().iter().for_each(|id| cluster.wait_until_released(id));
    }
}

/// Packing would leave one node without any.
fn spread(job: Job) -> Job {
    job.with(json!({ "Spreads": [{ "Attribute": "${node.unique.name}", "Weight": 100 }] }))
}

fn has_instances(cluster: &Cluster, job: &str, status: &str, count: u32) -> Result<(), String> {
    let allocs = cluster.list(&format!("job/{job}/allocations"))?;
    let names = allocs.iter().filter(|it| it["ClientStatus"] == status).map(|it| text(&it["Name"]));
    if names.collect::<BTreeSet<_>>().len() == count as usize {
        return Ok(());
    }
    Err(format!("{:#}", Value::from(allocs)))
}

/// Finds the service in the catalog, and asks it for its page.
fn fetch(cluster: &Cluster, service: &str) -> Result<String, String> {
    let listed = cluster.list(&format!("service/{service}"))?;
    let port = &listed.first().ok_or("it is not in the catalog")?["Port"];
    let request = HTTP.get(format!("http://127.0.0.1:{port}/")).timeout(FETCH_TIMEOUT);
    request.send().and_then(|answer| answer.text()).map_err(|error| format!("{error:?}"))
}
