//! A task's cgroup and its limits, on the host's own hierarchies and on v1 alone. It needs no
//! program but busybox.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use testkit::{Isolation, cgroup_mounts, isolated, marker, pids_with, wait_for, wait_until};

use crate::harness::*;

const MIB: u64 = 1 << 20;

fn on_each_layout(story: fn(&Agent)) {
    let run = || story(&Agent::both().start());
    isolated(run);
    // A host with v2 alone has no other layout to try.
    if has_v1() {
        Isolation::default().cgroup_v1_only().run(run);
    }
}

fn has_v1() -> bool {
    cgroup_mounts().iter().any(|mount| mount.file_system == "cgroup")
}

/// The cgroup through which one controller limits a process.
struct Cgroup {
    path: PathBuf,
    is_v1: bool,
}

impl Cgroup {
    fn of(pid: u32, controller: &str) -> Self {
        let mounts = cgroup_mounts();
        let v1 = mounts.iter().find(|mount| mount.options.iter().any(|it| it == controller));
        let mount = v1.or_else(|| mounts.iter().find(|mount| mount.file_system == "cgroup2"));
        let wanted = if v1.is_some() { controller } else { "" };
        let memberships = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap();
        let path = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            controllers.split(',').any(|it| it == wanted).then_some(path)
        });
        Self { path: mount.unwrap().path.join(path.unwrap()), is_v1: v1.is_some() }
    }

    fn number(&self, v1_file: &str, v2_file: &str) -> u64 {
        let file = self.path.join(if self.is_v1 { v1_file } else { v2_file });
        match fs::read_to_string(file).unwrap().trim() {
            "max" => u64::MAX,
            number => number.parse().unwrap(),
        }
    }
}

/// Starts a job with one idle process, and returns its pid.
fn start(agent: &Agent, job: &str, fields: Value) -> u32 {
    let marker = marker();
    agent.submit(&Job::service(job, Task::sleeper(&marker).with(fields)));
    wait_for("the task runs", || pids_with(&marker).pop())
}

fn allowed_cores(pid: u32) -> Vec<u32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let ranges =
        list.trim().split(',').map(|range| range.split_once('-').unwrap_or((range, range)));
    ranges.flat_map(|(first, last)| first.parse().unwrap()..=last.parse().unwrap()).collect()
}

#[test]
fn a_task_is_in_its_own_cgroup_from_its_first_instruction() {
    on_each_layout(|agent| {
        agent.submit(&Job::batch("look", Task::command("cat", &["/proc/self/cgroup"])).count(5));
        for alloc in agent.wait_for_allocs("look", "complete", 5) {
            let memberships = agent.wait_for_stdout(&alloc, "main", "\n");
            let own = memberships.lines().filter(|line| line.contains(&alloc));
            let controllers: Vec<_> = own.flat_map(|line| line.split([':', ','])).collect();
            let wanted: &[_] = if has_v1() { &["cpu", "memory", "pids", "freezer"] } else { &[""] };
            assert!(wanted.iter().all(|it| controllers.contains(it)), "{memberships}");
        }
        wait_until_no_task_is_left();
    });
}

#[test]
fn cpu_memory_and_pids_become_the_cgroups_limits() {
    on_each_layout(|agent| {
        let plain = start(agent, "plain", json!({ "Resources": { "CPU": 500, "MemoryMB": 32 } }));
        let resources = json!({ "CPU": 2000, "MemoryMB": 32, "MemoryMaxMB": 96 });
        let roomy = json!({ "Resources": resources, "Config": { "pids_limit": 50 } });
        let roomy = start(agent, "roomy", roomy);

        let cpu = [plain, roomy].map(|pid| Cgroup::of(pid, "cpu"));
        let weights = if cpu[0].is_v1 { [500, 2000] } else { [19, 77] };
        assert_eq!(cpu.map(|it| it.number("cpu.shares", "cpu.weight")), weights);

        let memory = [plain, roomy].map(|pid| Cgroup::of(pid, "memory"));
        let soft = memory[1].number("memory.soft_limit_in_bytes", "memory.low");
        // Newer kernels take v1's soft limit, but go on showing none.
        assert!(soft == 32 * MIB || (memory[1].is_v1 && soft > 1 << 62), "{soft}");
        assert_eq!(
            memory.map(|it| it.number("memory.limit_in_bytes", "memory.max")),
            [32 * MIB, 96 * MIB]
        );

        let pids = [plain, roomy].map(|pid| Cgroup::of(pid, "pids").number("pids.max", "pids.max"));
        assert_eq!(pids, [8192, 50]);
    });
}

/// Writes 24 MiB, which stay in the page cache and are clean.
fn fill_cache(file: &Path) {
    let mut file = fs::File::create(file).unwrap();
    file.write_all(&vec![0; 24 * MIB as usize]).and_then(|()| file.sync_all()).unwrap();
}

#[test]
fn a_tasks_memory_is_kept_while_others_have_some_to_give() {
    // Only v2 protects memory, and only files on a disk can be taken back.
    let Some(disk) = std::env::var_os("TENTPEG_TEST_DISK").map(PathBuf::from) else { return };
    isolated(|| {
        let mut agent = Agent::both().start();
        let marker = marker();
        let fill = format!("dd if=/dev/zero of={}/kept bs=1M count=8 conv=fsync", disk.display());
        let task = Task::shell(&format!("{fill} && echo filled; exec sleep 86400 {marker}"));
        let resources = json!({ "Resources": { "MemoryMB": 32, "MemoryMaxMB": 96 } });
        agent.submit(&Job::service("kept", task.with(resources)));
        agent.wait_for_stdout(&agent.wait_for_alloc("kept", "running"), "main", "filled");
        let own = Cgroup::of(wait_for("it sleeps", || pids_with(&marker).pop()), "memory").path;
        let [shared, tree, root] = [1, 2, 3].map(|up| own.ancestors().nth(up).unwrap());
        let read = |cgroup: &Path, file| fs::read_to_string(cgroup.join(file)).unwrap();
        let sums =
            || [shared, tree].map(|it| read(it, "memory.low").trim().parse::<u64>().unwrap());

        agent.kill();
        agent.restart();
        start(&agent, "other", json!({ "Resources": { "MemoryMB": 16 } }));
        assert_eq!(sums(), [48 * MIB; 2]);
        agent.stop_job("other");
        wait_until("the other's share is gone", || sums() == [32 * MIB; 2]);

        let cached_after_pressure = |file| {
            fill_cache(&disk.join(file));
            fs::write(root.join("memory.reclaim"), "16M").unwrap();
            let stat = read(&own, "memory.stat");
            stat.lines().find_map(|it| it.strip_prefix("file ")?.parse::<u64>().ok()).unwrap()
        };
        // The kernel counts in batches.
        let nearly_all = 7 * MIB + MIB / 2;
        let with_sums = cached_after_pressure("first");
        fs::write(tree.join("memory.low"), "0").unwrap();
        let without = cached_after_pressure("second");
        assert!(with_sums >= nearly_all && without < nearly_all, "{with_sums}, then {without}");
    });
}

#[test]
fn a_reserved_core_is_one_tasks_alone_until_that_task_ends() {
    on_each_layout(|agent| {
        let earlier = start(agent, "earlier", json!({}));
        let all = allowed_cores(earlier);
        if all.len() < 2 {
            return testkit::skip("needs two cores");
        }
        let pinned = start(agent, "pinned", json!({ "Resources": { "CPU": 0, "Cores": 1 } }));
        let reserved = allowed_cores(pinned);
        assert_eq!(reserved.len(), 1);
        let environment = fs::read_to_string(format!("/proc/{pinned}/environ")).unwrap();
        assert!(environment.contains(&format!("NOMAD_CPU_CORES={}\0", reserved[0])));

        let rest: Vec<_> = all.iter().copied().filter(|core| *core != reserved[0]).collect();
        wait_until("the earlier task is off the core", || allowed_cores(earlier) == rest);
        assert_eq!(allowed_cores(start(agent, "later", json!({}))), rest);

        agent.stop_job("pinned");
        wait_until("the core is shared again", || allowed_cores(earlier) == all);
    });
}

#[test]
fn a_task_over_its_memory_is_reported_as_oom_killed_unless_memory_max_has_room() {
    on_each_layout(|agent| {
        let hog = Task::command("dd", &["if=/dev/zero", "of=/dev/null", "bs=48M", "count=1"]);
        let limited = |resources| hog.clone().with(json!({ "Resources": resources }));
        agent.submit(&Job::batch("over", limited(json!({ "MemoryMB": 16 }))).no_retries());
        agent.submit(&Job::batch("within", limited(json!({ "MemoryMB": 16, "MemoryMaxMB": 96 }))));
        agent.submit(&Job::batch("shot", Task::shell("kill -9 $$")).no_retries());

        let over = agent.events(&agent.wait_for_alloc("over", "failed"), "main");
        assert_eq!(over.last("Terminated")["Details"]["oom_killed"], "true");
        assert!(over.message("Terminated").contains("OOM Killed"));
        let shot = agent.events(&agent.wait_for_alloc("shot", "failed"), "main");
        assert_eq!(shot.last("Terminated")["Details"]["oom_killed"], "false");
        agent.wait_for_alloc("within", "complete");
        wait_until_no_task_is_left();
    });
}

#[test]
fn a_task_cannot_fork_past_its_pids_limit_and_all_that_it_forked_is_killed() {
    on_each_layout(|agent| {
        // The subshell gives up at the first fork that fails.
        let marker = marker();
        let forks = format!("(for _ in $(seq 30); do sleep 86400 {marker} & done)");
        let task = Task::shell(&format!("{forks} || echo refused; exec sleep 86400"));
        agent.submit(&Job::service("forker", task.with(json!({ "Config": { "pids_limit": 10 } }))));
        agent.wait_for_stdout(&agent.wait_for_alloc("forker", "running"), "main", "refused");
        wait_until("it has all but two shells' worth", || pids_with(&marker).len() == 8);

        agent.stop_job("forker");
        agent.wait_for_alloc("forker", "complete");
        assert_eq!(pids_with(&marker), [0; 0]);
        wait_until_no_task_is_left();
    });
}
