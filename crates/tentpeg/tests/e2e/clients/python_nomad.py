"""Takes a job through its life with python-nomad, on the agent at NOMAD_ADDR."""

import time
from collections.abc import Callable
from typing import Any

import nomad
from nomad.api.exceptions import BadRequestNomadException

JOB = """
job "py" {
  group "group" {
    task "main" {
      driver      = "raw_exec"
      kill_signal = "SIGTERM"
      config {
        command = "/bin/sh"
        args    = ["-c", "trap 'echo hup' HUP; echo up; while :; do sleep 86400 & wait; done"]
      }
    }
  }
}
"""
LOG = "alloc/logs/main.stdout.0"

api = nomad.Nomad(namespace="team", region="global", timeout=30)


def wait_for(condition: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def allocations(status: str) -> list[str]:
    listed = api.allocations.get_allocations(task_states=False, resources=True)
    return [alloc["ID"] for alloc in listed if alloc["ClientStatus"] == status]


def submit() -> None:
    api.namespace.create_namespace({"Name": "team"})
    assert "team" in api.namespaces
    job = {"Job": api.jobs.parse(JOB, canonicalize=True)}
    assert job["Job"]["Priority"] == 50
    assert api.validate.validate_job(job).json()["Error"] == ""
    assert api.job.plan_job("py", job, diff=True)["Diff"]["Type"] == "Added"
    try:
        api.jobs.register_job({"Job": {**job["Job"], "Type": "cron"}})
    except BadRequestNomadException as refusal:
        assert "cron" in refusal.nomad_resp.text
    assert "py" not in api.jobs

    evaluation = api.job.register_job("py", job)["EvalID"]
    assert (
        wait_for(lambda: api.evaluation.get_allocations(evaluation))[0]["JobID"] == "py"
    )
    assert api.job["py"]["Namespace"] == "team"
    assert len(api.job.get_versions("py")["Versions"]) == 1
    deployment = api.job.get_deployment("py")["ID"]
    assert api.deployment.get_deployment(deployment)["JobID"] == "py"
    assert api.job.evaluate_job("py")["EvalID"] != evaluation


def operate(alloc: str) -> None:
    def wait_for_log(text: str) -> None:
        logs = api.client.stream_logs
        wait_for(lambda: logs.stream(alloc, "main", "stdout", plain=True) == text)

    wait_for_log("up\n")
    assert api.job.get_summary("py")["Summary"]["group"]["Running"] == 1
    assert api.client.cat.read_file(alloc, LOG) == "up\n"
    assert api.client.read_at.read_file_offset(alloc, 1, 1, LOG) == "p"
    assert api.client.stat.stat_file(alloc, LOG)["Size"] == 3
    assert "main" in [file["Name"] for file in api.client.ls.list_files(alloc)]
    assert "main" in api.client.allocation.read_allocation_stats(alloc)["Tasks"]
    api.client.allocation.signal_allocation(alloc, "SIGHUP")
    wait_for_log("up\nhup\n")
    api.client.allocation.restart_allocation(alloc)
    wait_for_log("up\nhup\nup\n")


def look_around(alloc: str) -> None:
    (node,) = api.nodes.get_nodes(resources=True)
    assert api.node.get_node(node["ID"])["Status"] == "ready"
    assert api.node.get_allocations(node["ID"])[0]["ID"] == alloc
    assert api.client.stats.read_stats(node["ID"])["Memory"]["Total"] > 0
    assert api.search.search(node["ID"][:4], "nodes")["Matches"]["nodes"] == [
        node["ID"]
    ]
    assert api.regions.get_regions() == ["global"]
    assert api.status.peers.get_peers() == [api.status.leader.get_leader()]
    assert len(api.agent.get_members()["Members"]) == 1


def stop(alloc: str) -> None:
    api.job.deregister_job("py", purge=False)
    assert wait_for(lambda: allocations("complete")) == [alloc]
    api.client.gc_allocation.garbage_collect(alloc)
    assert api.system.initiate_garbage_collection()
    assert len(api.jobs) == 0
    api.namespace.delete_namespace("team")


submit()
(running,) = wait_for(lambda: allocations("running"))
operate(running)
look_around(running)
stop(running)
print("done")
