use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::*;

#[test]
fn an_operation_has_what_follows_from_its_row() {
    let document = document();
    let list = &document["paths"]["/v1/job/{job_id}/allocations"]["get"];
    assert_eq!(list["summary"], "List a job's allocations");
    assert_eq!(list["description"], "Needs `read-job` in the namespace.");
    let names = list["parameters"].as_array().unwrap().iter().map(|parameter| {
        let name = parameter["name"].as_str().or(parameter["$ref"].as_str());
        name.unwrap().rsplit('/').next().unwrap()
    });
    assert_eq!(
        Vec::from_iter(names).join(" "),
        "job_id all resources task_states status search namespace index wait stale filter \
         per_page next_token reverse pretty region"
    );
    let audit = &document["paths"]["/v1/client/audit"]["get"];
    assert_eq!(audit["description"], "Needs `node:read`, and `agent:read`.");
}

#[test]
fn only_what_no_client_sends_has_required_fields() {
    let schemas = &document()["components"]["schemas"];
    assert_eq!(schemas["EvaluationCount"]["required"], json!(["Count"]));
    assert_eq!(schemas["Task"].get("required"), None);
    assert_eq!(schemas["Job"]["properties"]["ID"]["type"], json!(["string", "null"]));
}

#[test]
fn no_route_hides_another() {
    let document = document();
    let items = document["paths"].as_object().unwrap().values();
    let operations = items.flat_map(|item| item.as_object().unwrap().values());
    let ids = BTreeSet::from_iter(operations.map(|it| it["operationId"].as_str()));
    assert_eq!(ids.len(), crate::routes().count());
}

#[test]
fn every_parameter_that_a_handler_reads_is_described() {
    let routes = TOPICS.iter().flat_map(|topic| topic.routes);
    let described = BTreeSet::from_iter(routes.flat_map(operation::parameters).map(|it| it.name));
    let mut read = BTreeSet::new();
    find_parameters(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/handlers"), &mut read);
    assert!(read.contains("no_shutdown_delay"), "the search finds nothing");
    read.retain(|name| !described.contains(name.as_str()));
    assert_eq!(read, BTreeSet::new(), "list these in their routes' rows");
}

/// The first arguments of calls such as `query.flag("purge")`.
fn find_parameters(directory: &Path, names: &mut BTreeSet<String>) {
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            find_parameters(&path, names);
            continue;
        }
        let source = fs::read_to_string(path).unwrap();
        let name = |call: &str| {
            let (method, arguments) = call.split_once('(')?;
            let (name, _) = arguments.strip_prefix('"')?.split_once('"')?;
            (!method.contains(' ')).then(|| name.to_owned())
        };
        names.extend(source.split("query.").skip(1).filter_map(name));
    }
}
