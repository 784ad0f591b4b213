//! The OpenAPI document is valid, and true of a cluster that has some of everything.

mod session;

use reqwest::Method;
use serde_json::Value::Null;
use serde_json::{Value, json};
use testkit::{isolated, wait_for_ok};

use self::session::{ROOT, Session};
use crate::harness::*;

/// Any other GET that can succeed is asked, so a new route is held to its description unasked.
const NOT_ASKED: &[&str] = &["collect_allocation_by_get"];

/// The values for the query's parameters that are required, or without which little is shown.
const EXAMPLES: &[(&str, &str)] =
    &[("task", "main"), ("plugin_id", "local"), ("version", "0"), ("path", "alloc/logs")];

#[test]
fn the_document_is_valid_and_real_answers_conform_to_it() {
    isolated(|| {
        let (Some(python), Some(_)) =
            (testkit::program("python-openapi"), testkit::program("mkfs.ext4"))
        else {
            return;
        };
        let agent = Agent::both().config("acl { enabled = true }").spawn();
        let mut api = Session::open(&agent);
        let printed = Program::tentpeg().run(&["operator", "openapi"]).succeeds();
        assert!(serde_json::from_str::<Value>(&printed).unwrap() == api.document);

        make_tenants(&mut api);
        make_volumes(&mut api);
        make_jobs(&mut api);
        let refusals = read_everything(&mut api);
        assert!(refusals.is_empty(), "{}", refusals.join("\n"));
        take_down(&mut api);
        let faults = api.faults(Program::new(python));
        assert!(faults.is_empty(), "{faults}");
    });
}

/// Asks until the answer has `wanted` at `pointer`.
#[track_caller]
fn wait_for(api: &mut Session, id: &str, pointer: &str, wanted: impl Into<Value>) -> Value {
    let wanted = wanted.into();
    wait_for_ok(&format!("{id} has {wanted} at {pointer}"), || {
        let answer = api.try_call(id, "", Null)?;
        if answer.pointer(pointer) == Some(&wanted) { Ok(answer) } else { Err(answer.to_string()) }
    })
}

fn make_tenants(api: &mut Session) {
    let bootstrap = json!({ "BootstrapSecret": ROOT });
    wait_for_ok("a server leads", || api.try_call("bootstrap_acls", "", bootstrap.clone()));
    api.name("{name}", "qa");
    api.name("{path}", "app/config");
    api.call("update_namespace", json!({ "Meta": { "a": "b" } }));
    api.call("update_node_pool", json!({ "Description": "Spare" }));
    api.call("put_policy", json!({ "Rules": r#"node { policy = "read" }"# }));
    let role = api.call("create_role", json!({ "Name": "qa", "Policies": [{ "Name": "qa" }] }));
    api.name("/v1/acl/role/{id}", role["ID"].clone());
    let token = json!({ "Type": "client", "Roles": [{ "Name": "qa" }], "ExpirationTTL": "1h" });
    let token = api.call("create_token", token);
    api.name("{accessor_id}", token["AccessorID"].clone());
    api.call("put_variable", json!({ "Items": { "a": "b" } }));
}

fn make_volumes(api: &mut Session) {
    let node = wait_for(api, "list_nodes", "/0/Status", "ready")[0]["ID"].take();
    api.name("{node_id}", node.clone());
    api.name("{plugin_id}", "local");
    api.name("{volume_id}", "data");
    wait_for(api, "read_plugin", "/ControllersHealthy", 1);
    let capabilities =
        json!([{ "AccessMode": "single-node-writer", "AttachmentMode": "file-system" }]);
    let volume = json!({
        "Name": "data", "PluginID": "local", "RequestedCapacityMin": 32 << 20,
        "RequestedCapabilities": capabilities,
    });
    api.call("create_csi_volume", json!({ "Volumes": [volume] }));
    let snapshot = json!({ "SourceVolumeID": "data", "PluginID": "local", "Name": "first" });
    api.call("create_volume_snapshots", json!({ "Snapshots": [snapshot] }));
    let host =
        json!({ "Name": "scratch", "PluginID": "mkdir", "RequestedCapabilities": capabilities });
    let host = api.call("create_host_volume", json!({ "Volume": host }));
    api.name("/v1/volume/host/{volume_id}", host["Volume"]["ID"].clone());
    wait_for(api, "list_storage_pools", "/0/Profile", "default");
    let space =
        json!({ "NodeID": node, "PluginID": "local", "Profile": "default", "Bytes": 1 << 20 });
    api.call("reserve_storage", space);
}

fn make_jobs(api: &mut Session) {
    let source = r#"job "report" {
        type = "batch"
        parameterized {}
        task "main" {
          driver = "raw_exec"
          config { command = "/bin/true" }
          resources { memory = 1000000 }
        }
    }"#;
    let too_large = api.call("parse_job", json!({ "JobHCL": source }));
    api.name("{job_id}", "report");
    api.call("register_job", json!({ "Job": too_large }));
    api.call("dispatch_job", json!({}));

    let check = json!({ "Type": "tcp", "Interval": SECOND, "Timeout": SECOND });
    let service =
        json!({ "Name": "web", "Provider": "nomad", "PortLabel": "http", "Checks": [check] });
    let port = json!({ "Label": "http" });
    let web = Job::service("web", Task::shell("echo ready; exec sleep 86400"))
        .with(json!({ "Update": { "MaxParallel": 1 } }))
        .with_group(json!({ "Services": [service], "Networks": [{ "DynamicPorts": [port] }] }))
        .with_group(json!({ "Scaling": { "Min": 1, "Max": 2 } }))
        .mounting(&Volume::local("data"), "data");
    api.name("{job_id}", "web");
    api.name("{service}", "web");
    api.name("{tag}", "golden");
    api.call("validate_job", json!({ "Job": web.0 }));
    api.call("plan_job", json!({ "Job": web.0, "Diff": true }));
    let submission = json!({ "Source": web.0.to_string(), "Format": "json" });
    let registered = api.call("update_job", json!({ "Job": web.0, "Submission": submission }));
    api.name("{eval_id}", registered["EvalID"].clone());
    let allocs = wait_for(api, "list_job_allocations", "/0/ClientStatus", "running");
    api.name("{alloc_id}", allocs[0]["ID"].clone());
    wait_for(api, "list_job_services", "/0/ServiceName", "web");

    api.call("update_job", json!({ "Job": web.with(json!({ "Priority": 60 })).0 }));
    api.call("scale_job", json!({ "Target": { "Group": "group" }, "Message": "A note" }));
    api.call("tag_job_version", json!({ "Version": 0 }));
    let deployment = wait_for(api, "read_latest_deployment", "/JobVersion", 1);
    api.name("{deployment_id}", deployment["ID"].clone());
    let policies = api.call("list_scaling_policies", Null);
    api.name("/v1/scaling/policy/{id}", policies[0]["ID"].clone());
    api.call("search", json!({ "Prefix": "", "Context": "all" }));
}

/// Returns what did not succeed.
fn read_everything(api: &mut Session) -> Vec<String> {
    let reads = api.operations.iter().filter(|(id, it)| {
        let can_succeed = it.spec["responses"].get("200").is_some();
        it.method == Method::GET && can_succeed && !NOT_ASKED.contains(&id.as_str())
    });
    let requests =
        reads.flat_map(|(id, it)| queries(id, &it.spec).map(|query| (id.clone(), query)));
    let requests = Vec::from_iter(requests);
    requests.iter().filter_map(|(id, query)| api.try_call(id, query, Null).err()).collect()
}

/// The least query, and it again with each flag of the route's own, and each word of a choice.
fn queries(id: &str, operation: &Value) -> impl Iterator<Item = String> + use<> {
    let (mut least, mut variants) = (Vec::new(), vec![String::new()]);
    for parameter in operation["parameters"].as_array().unwrap() {
        let (Some(name), schema) = (parameter["name"].as_str(), &parameter["schema"]) else {
            continue;
        };
        let example =
            EXAMPLES.iter().find(|(known, _)| *known == name && parameter["in"] == "query");
        if let Some(words) = schema["enum"].as_array() {
            let mut choices = words.iter().map(|word| format!("{name}={}", word.as_str().unwrap()));
            match parameter["required"] == true {
                true => least.extend(choices.next()),
                false => variants.extend(choices.filter(|choice| choice != "origin=end")),
            }
        } else if name == "path" && example.is_some() && id != "list_files" {
            least.push("path=alloc/logs/main.stdout.0".to_owned());
        } else if let Some((_, value)) = example {
            least.push(format!("{name}={value}"));
        } else if name == "index" {
            least.push("index=1".to_owned());
        } else if schema["type"] == "boolean" {
            variants.push(format!("{name}=true"));
        }
    }
    let least = least.join("&");
    variants.into_iter().map(move |variant| format!("{least}&{variant}"))
}

fn take_down(api: &mut Session) {
    api.call("pause_deployment", json!({ "Pause": true }));
    api.call("signal_allocation", json!({ "Signal": "SIGCONT" }));
    api.call("configure_scheduler", json!({ "SchedulerAlgorithm": "spread" }));
    api.call("drain_node", json!({ "DrainSpec": { "Deadline": 3600 * SECOND } }));
    api.call("read_node", Null);
    for id in
        ["stop_allocation", "stop_job", "delete_variable", "delete_host_volume", "delete_token"]
    {
        api.call(id, Null);
    }
    volume::wait_until_all_are_released();
}
