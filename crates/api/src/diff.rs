//! How two versions of a job differ, in the shape that Nomad's `job plan` prints.
//!
//! It compares their canonical JSON, so a new field shows up with no change here.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use model::JobSpec;
use serde_json::{Map, Value};

use crate::{
    DiffType, FieldDiff, JobDiff, ObjectDiff, PlanAnnotations, REDACTED, TaskDiff, TaskGroupDiff,
    view,
};

/// Maps whose entries are shown as fields of the block that holds them, as in `Env[PATH]`.
const INLINE_MAPS: [&str; 2] = ["Meta", "Env"];

/// Blocks that are shown as one field for each scalar within, since their order matters.
const FLAT_BLOCKS: [&str; 3] = ["Config", "DNS", "CNI"];

/// Plans end up in the logs of pipelines, so a change of this is shown without its values.
const REGISTRY_PASSWORD: &str = "auth[0][password]";

/// So are an artifact's headers and options, but for those that are known to hold no credential.
const CREDENTIAL_BLOCKS: [&str; 2] = ["GetterHeaders", "GetterOptions"];
const PLAIN_OPTIONS: [&str; 5] = ["archive", "checksum", "depth", "filename", "ref"];

/// For each list of blocks: what one is called, and the key that pairs it with its other version.
const LISTS: &[(&str, &str, &str)] = &[
    ("Services", "Service", "Name"),
    ("Checks", "Check", "Name"),
    ("Templates", "Template", "DestPath"),
    ("Artifacts", "Artifact", "GetterSource"),
    ("Identities", "Identity", "Name"),
    ("Constraints", "Constraint", "LTarget"),
    ("Affinities", "Affinity", "LTarget"),
    ("Spreads", "Spread", "Attribute"),
    ("SpreadTarget", "SpreadTarget", "Value"),
    ("Networks", "Network", "Mode"),
    ("ReservedPorts", "Static Port", "Label"),
    ("DynamicPorts", "Dynamic Port", "Label"),
    ("VolumeMounts", "VolumeMount", "Destination"),
    ("Links", "Link", "Label"),
];

/// A value before and after. Null is absence.
type Pair<'a> = [&'a Value; 2];

/// With `contextual`, an edited block also shows the fields that did not change.
pub fn jobs(old: Option<&JobSpec>, new: Option<&JobSpec>, contextual: bool) -> JobDiff {
    let id = new.or(old).map(|spec| spec.key.id.to_string()).unwrap_or_default();
    let values = [old, new].map(|spec| serde_json::json!(spec.map(view::job_spec)));
    let pair = values.each_ref();
    let (fields, objects) = members(pair, &["ID", "TaskGroups"], false, contextual);
    let task_groups: Vec<_> = paired(child(pair, "TaskGroups"), "Name")
        .into_iter()
        .map(|pair| group(pair, contextual))
        .collect();
    let within = task_groups.iter().map(|group| group.r#type);
    JobDiff { r#type: overall(pair, &fields, &objects, within), id, fields, objects, task_groups }
}

/// Adds what a spec does not hold: that the job was stopped, or started again.
pub fn note_stop(diff: &mut JobDiff, was_stopped: bool, is_stopped: bool) {
    if was_stopped != is_stopped {
        diff.fields.extend(field("Stop", [&was_stopped.into(), &is_stopped.into()]));
        if diff.r#type == DiffType::None {
            diff.r#type = DiffType::Edited;
        }
    }
}

/// Writes what the scheduler would do beside the changes that cause it.
pub fn annotate(diff: &mut JobDiff, plan: &PlanAnnotations) {
    for group in &mut diff.task_groups {
        let updates = plan.desired_tg_updates.get(&group.name).cloned().unwrap_or_default();
        let actions = [
            ("ignore", updates.ignore),
            ("create", updates.place),
            ("canary", updates.canary),
            ("migrate", updates.migrate),
            ("destroy", updates.stop),
            ("in-place update", updates.in_place_update),
            ("create/destroy update", updates.destructive_update),
        ];
        let actions = actions.into_iter().filter(|(_, count)| *count > 0);
        group.updates = actions.map(|(action, count)| (action.to_owned(), count)).collect();

        if let Some(count) = group.fields.iter_mut().find(|field| field.name == "Count") {
            let [old, new] = [&count.old, &count.new].map(|text| text.parse().unwrap_or(0_u32));
            count.annotations = forces(match new.cmp(&old) {
                std::cmp::Ordering::Greater => Some("create"),
                std::cmp::Ordering::Less => Some("destroy"),
                std::cmp::Ordering::Equal => None,
            });
        }
        // New instances may have taken all the turns that there are at first.
        let is_put_off = updates.place > 0 && updates.ignore > 0 && updates.in_place_update == 0;
        let replaces = updates.destructive_update > 0 || updates.canary > 0 || is_put_off;
        for task in &mut group.tasks {
            task.annotations = forces(match task.r#type {
                DiffType::Added => Some("create"),
                DiffType::Deleted => Some("destroy"),
                DiffType::Edited if replaces => Some("create/destroy update"),
                DiffType::Edited if updates.in_place_update > 0 => Some("in-place update"),
                DiffType::Edited | DiffType::None => None,
            });
        }
    }
}

fn forces(action: Option<&str>) -> Vec<String> {
    action.into_iter().map(|action| format!("forces {action}")).collect()
}

fn group(pair: Pair<'_>, contextual: bool) -> TaskGroupDiff {
    let (fields, objects) = members(pair, &["Name", "Tasks"], false, contextual);
    let tasks = paired(child(pair, "Tasks"), "Name");
    let tasks: Vec<_> = tasks.into_iter().map(|pair| task(pair, contextual)).collect();
    let r#type = overall(pair, &fields, &objects, tasks.iter().map(|task| task.r#type));
    TaskGroupDiff { r#type, name: name(pair), fields, objects, tasks, updates: BTreeMap::new() }
}

fn task(pair: Pair<'_>, contextual: bool) -> TaskDiff {
    let (fields, objects) = members(pair, &["Name"], false, contextual);
    let r#type = overall(pair, &fields, &objects, []);
    TaskDiff { r#type, name: name(pair), fields, objects, annotations: Vec::new() }
}

/// The fields and blocks that differ, and with `unchanged` the other fields too.
fn members(
    pair: Pair<'_>,
    skip: &[&str],
    unchanged: bool,
    contextual: bool,
) -> (Vec<FieldDiff>, Vec<ObjectDiff>) {
    let (mut fields, mut objects) = (Vec::new(), Vec::new());
    for key in keys(pair).into_iter().filter(|key| !skip.contains(key)) {
        let pair = child(pair, key);
        if INLINE_MAPS.contains(&key) {
            fields.extend(leaves(key, pair));
        } else if FLAT_BLOCKS.contains(&key) {
            let settings = keys(pair).into_iter().flat_map(|key| leaves(key, child(pair, key)));
            objects.extend(flat_block(key, pair, settings.map(redact).collect(), contextual));
        } else if key == "Volumes" {
            let volumes = keys(pair).into_iter().map(|label| child(pair, label));
            objects.extend(volumes.filter_map(|pair| block("Volume", pair, contextual)));
        } else if pair.iter().any(|value| value.is_object()) {
            objects.extend(block(key, pair, contextual));
        } else if pair.iter().any(|value| value[0].is_object()) {
            let list = LISTS.iter().copied().find(|(list, ..)| *list == key);
            let (_, name, identity) = list.unwrap_or((key, key, "Name"));
            let blocks = paired(pair, identity).into_iter();
            objects.extend(blocks.filter_map(|pair| block(name, pair, contextual)));
        } else if pair.iter().any(|value| value.is_array()) {
            let items = paired(pair, "").into_iter().filter_map(|pair| field(key, pair));
            objects.extend(flat_block(key, pair, items.collect(), contextual));
        } else if pair.iter().any(|value| !value.is_null() && *value != "") {
            fields.extend(field(key, pair));
        }
    }
    fields.retain(|field| unchanged || field.r#type != DiffType::None);
    (fields, objects)
}

fn block(name: &str, pair: Pair<'_>, contextual: bool) -> Option<ObjectDiff> {
    let (mut fields, objects) = members(pair, &[], contextual, contextual);
    if CREDENTIAL_BLOCKS.contains(&name) {
        fields.iter_mut().filter(|it| !PLAIN_OPTIONS.contains(&it.name.as_str())).for_each(conceal);
    }
    fields.iter_mut().filter(|field| is_source_with_credentials(field)).for_each(conceal);
    changed_block(name, pair, fields, objects)
}

fn flat_block(
    name: &str,
    pair: Pair<'_>,
    mut fields: Vec<FieldDiff>,
    contextual: bool,
) -> Option<ObjectDiff> {
    fields.retain(|field| contextual || field.r#type != DiffType::None);
    changed_block(name, pair, fields, Vec::new())
}

fn changed_block(
    name: &str,
    pair: Pair<'_>,
    fields: Vec<FieldDiff>,
    objects: Vec<ObjectDiff>,
) -> Option<ObjectDiff> {
    let r#type = overall(pair, &fields, &objects, []);
    let shows_a_change = r#type != DiffType::None && !(fields.is_empty() && objects.is_empty());
    shows_a_change.then(|| ObjectDiff { r#type, name: name.to_owned(), fields, objects })
}

/// A field for each scalar under a value, named by its path, as in `args[0]`.
fn leaves(path: &str, pair: Pair<'_>) -> Vec<FieldDiff> {
    let length = pair.iter().map(|value| items(value).len()).max().unwrap_or(0);
    let listed = (0..length).map(|index| (index.to_string(), pair.map(|value| &value[index])));
    let keyed = keys(pair).into_iter().map(|key| (key.to_owned(), child(pair, key)));
    let nested =
        listed.chain(keyed).flat_map(|(step, pair)| leaves(&format!("{path}[{step}]"), pair));
    // An empty `entrypoint` differs from none.
    let empty = Value::from("[]");
    let own =
        pair.map(|value| if value.as_array().is_some_and(Vec::is_empty) { &empty } else { value });
    field(path, own).into_iter().chain(nested).collect()
}

fn redact(mut field: FieldDiff) -> FieldDiff {
    if field.name == REGISTRY_PASSWORD {
        conceal(&mut field);
    }
    field
}

fn is_source_with_credentials(field: &FieldDiff) -> bool {
    let has_login = |url: &str| url.split('/').nth(2).is_some_and(|host| host.contains('@'));
    field.name == "GetterSource"
        && [&field.old, &field.new].iter().any(|url| has_login(url) || url.contains("sshkey="))
}

fn conceal(field: &mut FieldDiff) {
    for value in [&mut field.old, &mut field.new].into_iter().filter(|it| !it.is_empty()) {
        REDACTED.clone_into(value);
    }
}

fn field(name: &str, pair: Pair<'_>) -> Option<FieldDiff> {
    let [old, new] = pair.map(text);
    let r#type = match (&old, &new) {
        (None, None) => return None,
        (None, _) => DiffType::Added,
        (_, None) => DiffType::Deleted,
        _ if old == new => DiffType::None,
        _ => DiffType::Edited,
    };
    let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
    Some(FieldDiff { r#type, name: name.to_owned(), old, new, annotations: Vec::new() })
}

fn overall(
    [old, new]: Pair<'_>,
    fields: &[FieldDiff],
    objects: &[ObjectDiff],
    within: impl IntoIterator<Item = DiffType>,
) -> DiffType {
    let mut parts = fields.iter().map(|field| field.r#type).chain(within);
    match (old.is_null(), new.is_null()) {
        (true, false) => DiffType::Added,
        (false, true) => DiffType::Deleted,
        _ if !objects.is_empty() || parts.any(|part| part != DiffType::None) => DiffType::Edited,
        _ => DiffType::None,
    }
}

/// Pairs each item of a list with its other version: an equal one if there is any, or else one that
/// has the same `identity`. Order alone is no change.
fn paired<'a>([old, new]: Pair<'a>, identity: &str) -> Vec<Pair<'a>> {
    let mut pairs: Vec<Pair<'a>> = items(new).iter().map(|new| [&Value::Null, new]).collect();
    let mut unpaired: Vec<&Value> = items(old).iter().collect();
    let whole = |item: &Value| item.to_string();
    let named = |item: &Value| item.get(identity).unwrap_or(item).to_string();
    for key in [&whole as &dyn Fn(&Value) -> String, &named] {
        let mut waiting: BTreeMap<String, VecDeque<&Value>> = BTreeMap::new();
        for item in unpaired {
            waiting.entry(key(item)).or_default().push_back(item);
        }
        for [old, new] in pairs.iter_mut().filter(|[old, _]| old.is_null()) {
            *old = waiting.get_mut(&key(new)).and_then(VecDeque::pop_front).unwrap_or(old);
        }
        unpaired = waiting.into_values().flatten().collect();
    }
    pairs.extend(unpaired.into_iter().map(|old| [old, &Value::Null]));
    pairs
}

fn child<'a>(pair: Pair<'a>, key: &str) -> Pair<'a> {
    pair.map(|value| &value[key])
}

fn keys(pair: Pair<'_>) -> BTreeSet<&str> {
    pair.into_iter().filter_map(Value::as_object).flat_map(Map::keys).map(String::as_str).collect()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn name(pair: Pair<'_>) -> String {
    child(pair, "Name").into_iter().find_map(text).unwrap_or_default()
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::DesiredUpdates;
    use crate::samples::{admitted, job, valid_job};

    fn spec(group: Value, task: Value) -> JobSpec {
        admitted(&job(json!({}), group, task)).unwrap().spec
    }

    fn lines(fields: &[FieldDiff]) -> Vec<String> {
        fields.iter().map(|f| format!("{:?} {} {}>{}", f.r#type, f.name, f.old, f.new)).collect()
    }

    #[test]
    fn an_edit_is_shown_in_its_place_with_what_it_forces() {
        let config = |last| json!({"command": "c", "args": ["-c", last]});
        let old = spec(json!({}), json!({"Config": config("a")}));
        let new = spec(json!({"Count": 2}), json!({"Config": config("b"), "Env": {"X": "1"}}));
        let brief = jobs(Some(&old), Some(&new), false);
        assert_eq!(lines(&brief.task_groups[0].tasks[0].objects[0].fields), ["Edited args[1] a>b"]);

        let mut diff = jobs(Some(&old), Some(&new), true);
        let updates = DesiredUpdates { place: 1, destructive_update: 1, ..Default::default() };
        annotate(
            &mut diff,
            &PlanAnnotations {
                preempted_allocs: Vec::new(),
                desired_tg_updates: [("g".into(), updates)].into(),
            },
        );
        let (group, task) = (&diff.task_groups[0], &diff.task_groups[0].tasks[0]);
        assert_eq!(lines(&group.fields), ["Edited Count 1>2"]);
        assert_eq!(group.fields[0].annotations, ["forces create"]);
        assert_eq!(json!(group.updates), json!({"create": 1, "create/destroy update": 1}));
        assert_eq!(lines(&task.fields), ["Added Env[X] >1"]);
        assert_eq!(task.annotations, ["forces create/destroy update"]);
        assert_eq!(
            lines(&task.objects[0].fields),
            ["None args[0] -c>-c", "Edited args[1] a>b", "None command c>c"]
        );
    }

    #[test]
    fn blocks_in_a_list_are_paired_whatever_their_order() {
        let rules = |values: [&str; 2]| {
            let rules =
                values.map(|value| json!({"LTarget": "a", "Operand": "!=", "RTarget": value}));
            spec(json!({"Constraints": rules}), json!({}))
        };
        let diff = jobs(Some(&rules(["x", "y"])), Some(&rules(["z", "x"])), false);
        let [constraint] = &diff.task_groups[0].objects[..] else { panic!("{diff:?}") };
        assert_eq!(constraint.name, "Constraint");
        assert_eq!(lines(&constraint.fields), ["Edited RTarget y>z"]);
    }

    #[test]
    fn an_empty_entrypoint_and_an_order_of_name_servers_are_changes() {
        let spec = |servers: [&str; 2], entrypoint: Value| {
            let config = json!({"image": "i", "entrypoint": entrypoint});
            let group = json!({"Networks": [{"DNS": {"Servers": servers}}]});
            spec(group, json!({"Driver": "docker", "Config": config}))
        };
        let (old, new) = (spec(["::1", "::2"], Value::Null), spec(["::2", "::1"], json!([])));
        let group = jobs(Some(&old), Some(&new), false).task_groups.remove(0);
        assert_eq!(lines(&group.tasks[0].objects[0].fields), ["Added entrypoint >[]"]);
        assert_eq!(lines(&group.objects[0].objects[0].fields)[0], "Edited Servers[0] ::1>::2");
    }

    #[test]
    fn a_stop_alone_is_an_edit() {
        let spec = spec(json!({}), json!({}));
        let mut diff = jobs(Some(&spec), Some(&spec), true);
        note_stop(&mut diff, false, true);
        assert_eq!(diff.r#type, DiffType::Edited);
        assert_eq!(lines(&diff.fields), ["Edited Stop false>true"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn a_diff_is_empty_only_between_equal_specs(old in valid_job(), new in valid_job()) {
            let [old, new] = [old, new].map(|job| admitted(&job).unwrap().spec);
            let kind = |old, new| jobs(old, new, true).r#type;
            prop_assert_eq!(kind(Some(&old), Some(&old)), DiffType::None);
            prop_assert_eq!(kind(Some(&old), Some(&new)) == DiffType::Edited, old != new);
            prop_assert_eq!(kind(None, Some(&new)), DiffType::Added);
            prop_assert_eq!(kind(Some(&old), None), DiffType::Deleted);
        }
    }
}
