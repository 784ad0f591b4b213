//! What Nomad's parser does to a block once it is read: shorthands, inheritance and a few defaults.
//! All other defaults are the server's.

use serde_json::{Value, json};

use super::schema::Object;
use crate::hcl2::{Budget, Outcome};

const FIVE_SECONDS: i64 = 5_000_000_000;

/// Operators that can be written as an attribute. Of several, the last here wins.
pub(crate) const SHORTHANDS: [&str; 7] = [
    "version",
    "semver",
    "regexp",
    "set_contains_all",
    "set_contains_any",
    "set_contains",
    "distinct_hosts",
];

/// A copy of a JSON value takes about this many times its text in memory.
const MEMORY_PER_TEXT_BYTE: usize = 16;

/// A task written directly in the job gets a group of its own name.
pub fn job(job: &mut Object, output: &Budget) -> Outcome<()> {
    let own_group = |task: Value| json!({ "Name": task["Name"], "Tasks": [task] });
    let mut groups: Vec<_> = take_list(job, "Tasks").into_iter().map(own_group).collect();
    groups.extend(take_list(job, "TaskGroups"));
    hand_down(job, groups.iter_mut().flat_map(|group| tasks(group.get_mut("Tasks"))), output)?;
    job.insert("TaskGroups".into(), groups.into());
    Ok(())
}

pub fn group(group: &mut Object, output: &Budget) -> Outcome<()> {
    let mut own = Value::from(take_list(group, "Tasks"));
    hand_down(group, tasks(Some(&mut own)), output)?;
    group.insert("Tasks".into(), own);
    Ok(())
}

fn tasks(list: Option<&mut Value>) -> impl Iterator<Item = &mut Object> {
    list.and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

/// Moves the parent's `vault` to each task that has none, and its secrets to every task.
fn hand_down<'a>(
    parent: &mut Object,
    tasks: impl Iterator<Item = &'a mut Object>,
    output: &Budget,
) -> Outcome<()> {
    let (vault, secrets) = (parent.remove("Vault"), take_list(parent, "Secrets"));
    let text_bytes: usize = vault.iter().chain(&secrets).map(|each| each.to_string().len()).sum();
    for task in tasks {
        output.charge(text_bytes * MEMORY_PER_TEXT_BYTE)?;
        if let Some(vault) = &vault {
            default(task, "Vault", vault.clone());
        }
        let own = take_list(task, "Secrets");
        task.insert("Secrets".into(), own.into_iter().chain(secrets.iter().cloned()).collect());
    }
    Ok(())
}

/// The first identity with no name, or named `default`, is the task's own.
pub fn task(task: &mut Object, _: &Budget) -> Outcome<()> {
    let mut identities = take_list(task, "Identities");
    let is_own =
        |identity: &Value| matches!(identity["Name"].as_str(), None | Some("" | "default"));
    if let Some(position) = identities.iter().position(is_own) {
        task.insert("Identity".into(), identities.remove(position));
    }
    task.insert("Identities".into(), identities.into());
    Ok(())
}

pub fn network(network: &mut Object, _: &Budget) -> Outcome<()> {
    let is_static = |port: &Value| port["Value"].as_i64() > Some(0);
    let (fixed, dynamic): (Vec<_>, Vec<_>) =
        take_list(network, "DynamicPorts").into_iter().partition(is_static);
    let reserved = take_list(network, "ReservedPorts").into_iter().chain(fixed).collect();
    network.insert("ReservedPorts".into(), reserved);
    network.insert("DynamicPorts".into(), dynamic.into());
    Ok(())
}

/// Serves for an affinity too.
pub fn constraint(constraint: &mut Object, _: &Budget) -> Outcome<()> {
    let shorthands = SHORTHANDS.map(|operator| (operator, "RTarget"));
    for (operator, target) in shorthands.into_iter().chain([("distinct_property", "LTarget")]) {
        let operand = match constraint.remove(operator) {
            Some(Value::Bool(flag)) => flag.to_string(),
            Some(Value::String(text)) if !text.is_empty() => text,
            _ => continue,
        };
        constraint.insert("Operand".into(), operator.into());
        constraint.insert(target.into(), operand.into());
    }
    if constraint.get("Operand").is_none_or(|operator| operator == "") {
        constraint.insert("Operand".into(), "=".into());
    }
    Ok(())
}

pub fn periodic(periodic: &mut Object, _: &Budget) -> Outcome<()> {
    if periodic.contains_key("Spec") || periodic.contains_key("Specs") {
        default(periodic, "SpecType", "cron");
    }
    Ok(())
}

pub fn template(template: &mut Object, _: &Budget) -> Outcome<()> {
    default(template, "ChangeMode", "restart");
    default(template, "Perms", "0644");
    default(template, "Splay", FIVE_SECONDS);
    default(template, "Envvars", false);
    default(template, "ErrMissingKey", false);
    Ok(())
}

pub fn change_script(script: &mut Object, _: &Budget) -> Outcome<()> {
    default(script, "Command", "");
    default(script, "Timeout", FIVE_SECONDS);
    default(script, "FailOnError", false);
    Ok(())
}

pub fn vault(vault: &mut Object, _: &Budget) -> Outcome<()> {
    default(vault, "ChangeMode", "restart");
    default(vault, "Env", true);
    default(vault, "DisableFile", false);
    Ok(())
}

pub fn group_scaling(scaling: &mut Object, _: &Budget) -> Outcome<()> {
    require_type(scaling, "horizontal")
}

pub fn task_scaling(scaling: &mut Object, _: &Budget) -> Outcome<()> {
    let label = scaling.remove("resource").unwrap_or_default();
    match label.as_str().map(str::to_lowercase).as_deref() {
        Some(resource @ ("cpu" | "mem")) => require_type(scaling, &format!("vertical_{resource}")),
        _ => Err(r#"a task's scaling block is labelled "cpu" or "mem""#.into()),
    }
}

fn require_type(scaling: &mut Object, wanted: &str) -> Outcome<()> {
    match scaling.insert("Type".into(), wanted.into()) {
        Some(written) if written != wanted && written != "" => {
            Err(format!("the type of this scaling block must be {wanted:?}"))
        }
        _ => Ok(()),
    }
}

fn default(object: &mut Object, key: &str, value: impl Into<Value>) {
    object.entry(key).or_insert(value.into());
}

fn take_list(object: &mut Object, key: &str) -> Vec<Value> {
    match object.remove(key) {
        Some(Value::Array(list)) => list,
        _ => Vec::new(),
    }
}
