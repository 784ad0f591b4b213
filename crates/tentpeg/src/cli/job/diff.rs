//! The difference between two versions of a job, as text.

use std::time::Duration;

use api::{DiffType, FieldDiff, JobDiff, ObjectDiff, TaskGroupDiff};

use crate::cli::format::counted;
use crate::cli::output::harmless;

/// Without `verbose`, what is added or deleted whole takes one line.
pub fn render(job: &JobDiff, verbose: bool) -> String {
    let mut text = Text { lines: Vec::new(), verbose };
    text.line(0, job.r#type, 0, &format!("Job: {:?}", job.id));
    if text.expands(job.r#type) {
        text.members(0, &job.fields, &job.objects);
    }
    job.task_groups.iter().for_each(|group| text.group(group));
    text.lines.join("\n")
}

struct Text {
    lines: Vec<String>,
    verbose: bool,
}

impl Text {
    fn expands(&self, kind: DiffType) -> bool {
        self.verbose || kind == DiffType::Edited
    }

    fn line(&mut self, indent: usize, kind: DiffType, marker_width: usize, text: &str) {
        self.lines.push(format!("{:indent$}{:marker_width$}{}", "", marker(kind), harmless(text)));
    }

    fn group(&mut self, group: &TaskGroupDiff) {
        let updates: Vec<_> =
            group.updates.iter().map(|(action, count)| format!("{count} {action}")).collect();
        self.line(
            0,
            group.r#type,
            0,
            &format!("Task Group: {:?}{}", group.name, remarks(&updates)),
        );
        if self.expands(group.r#type) {
            self.members(2, &group.fields, &group.objects);
        }
        let width = marker_width(group.tasks.iter().map(|task| task.r#type));
        for task in &group.tasks {
            self.line(
                2,
                task.r#type,
                width,
                &format!("Task: {:?}{}", task.name, remarks(&task.annotations)),
            );
            if self.expands(task.r#type) {
                self.members(4, &task.fields, &task.objects);
            }
        }
    }

    /// The names of siblings line up, and so do their values.
    fn members(&mut self, indent: usize, fields: &[FieldDiff], objects: &[ObjectDiff]) {
        let kinds = fields
            .iter()
            .map(|field| field.r#type)
            .chain(objects.iter().map(|object| object.r#type));
        let width = marker_width(kinds);
        let longest_name = fields.iter().map(|field| field.name.chars().count()).max().unwrap_or(0);
        for field in fields {
            if [&field.old, &field.new].iter().any(|text| text.lines().nth(1).is_some()) {
                self.long_field(indent, field, width);
                continue;
            }
            let [old, new] = [&field.old, &field.new].map(|text| readable(&field.name, text));
            let value = match field.r#type {
                DiffType::Edited => format!("{old:?} => {new:?}"),
                DiffType::Deleted => format!("{old:?}"),
                DiffType::Added | DiffType::None => format!("{new:?}"),
            };
            let padding = " ".repeat(longest_name - field.name.chars().count());
            let text = format!("{}: {padding}{value}{}", field.name, remarks(&field.annotations));
            self.line(indent, field.r#type, width, &text);
        }
        for object in objects {
            self.line(indent, object.r#type, width, &format!("{} {{", object.name));
            self.members(indent + 2, &object.fields, &object.objects);
            self.line(indent, DiffType::None, width, "}");
        }
    }

    /// A template or a script, from its first changed line to its last.
    fn long_field(&mut self, indent: usize, field: &FieldDiff, width: usize) {
        self.line(indent, field.r#type, width, &format!("{}:", field.name));
        let [old, new] =
            [&field.old, &field.new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
        let is_same = |(old, new): &(&&str, &&str)| old == new;
        let head = old.iter().zip(&new).take_while(is_same).count();
        let tail =
            old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(is_same).count();
        let indent = indent + width + 2;
        self.same_lines(indent, head);
        for (kind, lines) in [(DiffType::Deleted, &old), (DiffType::Added, &new)] {
            for line in &lines[head..lines.len() - tail] {
                self.line(indent, kind, 2, line.trim_end_matches('\n'));
            }
        }
        self.same_lines(indent, tail);
    }

    fn same_lines(&mut self, indent: usize, count: usize) {
        if count > 0 {
            self.line(
                indent,
                DiffType::None,
                2,
                &format!("({})", counted(count, "unchanged line")),
            );
        }
    }
}

/// The API counts durations in nanoseconds, and their names tell them apart.
fn readable(name: &str, text: &str) -> String {
    const ENDINGS: [&str; 10] = [
        "After", "Deadline", "Delay", "Grace", "Interval", "Splay", "Stagger", "Time", "Timeout",
        "TTL",
    ];
    let nanoseconds = text.parse().ok().filter(|_| ENDINGS.iter().any(|it| name.ends_with(it)));
    nanoseconds
        .map_or_else(|| text.to_owned(), |it| api::duration::format(Duration::from_nanos(it)))
}

fn marker(kind: DiffType) -> &'static str {
    match kind {
        DiffType::None => "",
        DiffType::Added => "+ ",
        DiffType::Deleted => "- ",
        DiffType::Edited => "+/- ",
    }
}

fn marker_width(kinds: impl Iterator<Item = DiffType>) -> usize {
    kinds.map(|kind| marker(kind).len()).max().unwrap_or(0)
}

fn remarks(remarks: &[String]) -> String {
    if remarks.is_empty() { String::new() } else { format!(" ({})", remarks.join(", ")) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_text_shows_its_changed_lines_and_a_duration_its_unit() {
        let job = json!({ "Type": "Edited", "ID": "web", "Fields": [
            { "Type": "Edited", "Name": "Data", "Old": "a\nb\nc\nd\n", "New": "a\nb\nx\nd\n" },
            { "Type": "Added", "Name": "Splay", "New": "5000000000" },
        ]});
        let expected = r#"+/- Job: "web"
+/- Data:
        (2 unchanged lines)
      - c
      + x
        (1 unchanged line)
+   Splay: "5s""#;
        assert_eq!(render(&serde_json::from_value(job).unwrap(), false), expected);
    }

    #[test]
    fn edits_are_shown_in_full_and_additions_on_request() {
        let config = json!({ "Type": "Edited", "Name": "Config", "Fields": [
            { "Type": "Edited", "Name": "args[1]", "Old": "one", "New": "two\n" },
            { "Type": "None", "Name": "command", "Old": "sh", "New": "sh" },
            { "Type": "Deleted", "Name": "dir", "Old": "/" },
        ]});
        let job = json!({ "Type": "Edited", "ID": "web", "TaskGroups": [{
            "Type": "Edited", "Name": "app", "Updates": { "create": 1, "ignore": 2 },
            "Tasks": [
                { "Type": "Edited", "Name": "old", "Objects": [config] },
                { "Type": "Added", "Name": "new", "Annotations": ["forces create"],
                  "Fields": [{ "Type": "Added", "Name": "User", "New": "me" }] },
            ],
        }]});
        let job = serde_json::from_value(job).unwrap();
        let expected = r#"+/- Job: "web"
+/- Task Group: "app" (1 create, 2 ignore)
  +/- Task: "old"
    +/- Config {
      +/- args[1]: "one" => "two\n"
          command: "sh"
      -   dir:     "/"
        }
  +   Task: "new" (forces create)"#;
        assert_eq!(render(&job, false), expected);
        assert_eq!(render(&job, true), format!("{expected}\n    + User: \"me\""));
    }
}
