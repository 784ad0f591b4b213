//! From blocks to the API's job.

use jobspec::{Format, Options, Source, parse_job};
use serde_json::json;

use crate::{assert_fails, job, parse};

const WEB: &str = r#"job "web" {
  group "front" {
    network {
      port "http" {}
      port "admin" { static = 81 }
    }
    task "app" {
      kill_timeout = "1m30s"
      env = { "a.b" = 1 }
      resources {
        cpu = "250"
      }
      template {
        data = <<-EOF
          one

          two
        EOF
      }
    }
  }
}
"#;

fn task(body: &str) -> api::job::Task {
    job(&format!("job j {{\ntask t {{\n{body}\n}}\n}}")).task_groups.remove(0).tasks.remove(0)
}

fn refusal(body: &str) -> Result<api::Job, jobspec::Diagnostics> {
    parse(&format!("job j {{\n{body}\n}}"), &Options::default()).map(|parsed| parsed.job)
}

#[test]
fn a_job_gets_only_the_parsers_defaults() {
    let template = json!({
        "EmbeddedTmpl": "one\n\ntwo\n", "ChangeMode": "restart", "Perms": "0644",
        "Splay": 5_000_000_000_i64, "Envvars": false, "ErrMissingKey": false,
    });
    let expected = json!({ "ID": "web", "Name": "web", "TaskGroups": [{
        "Name": "front",
        "Networks": [{
            "DynamicPorts": [{ "Label": "http" }],
            "ReservedPorts": [{ "Label": "admin", "Value": 81 }],
        }],
        "Tasks": [{
            "Name": "app", "KillTimeout": 90_000_000_000_i64, "Env": { "a.b": "1" },
            "Resources": { "CPU": 250 }, "Templates": [template],
        }],
    }]});
    assert_eq!(job(WEB), serde_json::from_value(expected).unwrap());
}

#[test]
fn a_file_in_a_code_page_is_refused_at_its_first_such_character() {
    let latin1 = Source::new("old.hcl", b"\n# caf\xe9".as_slice());
    assert_fails(
        parse_job(latin1, &Options::default()),
        "old.hcl:2:6: the file is not valid UTF-8",
    );
}

#[test]
fn an_error_shows_its_place_its_line_and_a_suggestion() {
    let error = parse(&WEB.replace("cpu =", "cpus ="), &Options::default()).unwrap_err();
    let expected = r#"job.hcl:11:9: unknown attribute "cpus"
  11 |         cpus = "250"
     |         ^^^^
  did you mean "cpu"?"#;
    assert_eq!(error.to_string(), expected);
}

#[test]
fn all_mistakes_are_reported_at_once_and_each_only_once() {
    let body =
        "priority = 1.5\ndynamic group {\nfor_each = [1, 2]\nlabels = [1]\ncontent { cont = 1 }\n}";
    let messages: Vec<_> =
        refusal(body).unwrap_err().iter().map(|error| error.message.clone()).collect();
    let expected =
        ["priority: expected a whole number, found the number 1.5", r#"unknown attribute "cont""#];
    assert_eq!(messages, expected);
}

#[test]
fn a_misshapen_job_is_refused() {
    for (body, part) in [
        ("grop a {}", r#"did you mean "group"?"#),
        ("group {}", "group takes one label"),
        ("update a {}", "update takes no label"),
        ("update = {}", "update is a block, not an attribute"),
        ("type {}", "type is an attribute, not a block"),
        ("update {}\nupdate {}", "job.hcl:3:1: update may be given only once"),
        ("meta {}\nmeta = {}", "meta may be given only once"),
        ("type = 1\ntype = 2", "type is already set, at job.hcl:2:1"),
        ("meta { a = [] }", "a: expected a string, found a list"),
        ("meta { \"a\" = 1 }", "expected an attribute or a block"),
        ("update { stagger = \"5\" }", "stagger: expected a duration"),
        ("task t { lifecycle {} }", "needs the attribute hook"),
        ("task t { scaling disk {} }", r#"labelled "cpu" or "mem""#),
        ("group \"${var.a}\" {}", "label cannot be computed"),
        ("}\njob k {", "a file holds one job"),
        ("group a {", "job.hcl:1:1: this block is never closed"),
        ("type = <<EOF\n", "job.hcl:2:8: this heredoc is never closed"),
    ] {
        assert_fails(refusal(body), part);
    }
    assert_fails(parse("", &Options::default()), "no job block");
}

#[test]
fn shorthands_become_operators() {
    let task = task(
        r#"constraint { value = 1 }
        constraint { distinct_hosts = true }
        constraint { distinct_property = meta.rack }
        constraint { semver = ">= 1" }"#,
    );
    let read = task.constraints.iter().map(|each| [&*each.l_target, &each.operand, &each.r_target]);
    let expected = [
        ["", "=", "1"],
        ["", "distinct_hosts", "true"],
        ["${meta.rack}", "distinct_property", ""],
        ["", "semver", ">= 1"],
    ];
    assert_eq!(read.collect::<Vec<_>>(), expected);
}

#[test]
fn tasks_inherit_the_nearest_vault_block_and_every_secret() {
    let job = job(r#"job j {
      vault { role = "job" }
      secret of_job {}
      group g {
        vault { role = "group" }
        secret of_group {}
        task own {
          vault { role = "task" }
          secret of_task {}
        }
        task plain {}
      }
      task alone {}
    }"#);
    let tasks = job.task_groups.iter().flat_map(|group| &group.tasks).map(|task| {
        let secrets: Vec<_> = task.secrets.iter().map(|secret| &*secret.name).collect();
        format!("{} {} {}", task.name, task.vault.as_ref().unwrap().role, secrets.join(","))
    });
    let expected =
        ["alone job of_job", "own task of_task,of_group,of_job", "plain group of_group,of_job"];
    assert_eq!(tasks.collect::<Vec<_>>(), expected);
    assert_eq!(job.task_groups[0].name.as_deref(), Some("alone"));
}

#[test]
fn the_unnamed_identity_is_the_tasks_own() {
    let task = task("identity { name = \"other\" }\nidentity { env = true }");
    assert!(task.identity.unwrap().env);
    assert_eq!(task.identities.iter().map(|each| &each.name).collect::<Vec<_>>(), ["other"]);
}

#[test]
fn driver_config_has_nomads_shape() {
    let task = task(
        r#"config {
          args   = [1, "$${HOME}"]
          unset  = null
          labels = { a = { b = 1 } }
          made   = merge({ a = 1 })
          mount "x" "y" { to = 1 }
          mount { to = null }
        }"#,
    );
    let expected = json!({
        "args": [1, "${HOME}"], "labels": [{ "a": { "b": 1 } }], "made": { "a": 1 },
        "mount": [{ "x": [{ "y": [{ "to": 1 }] }] }, { "to": null }],
    });
    assert_eq!(json!(task.config), expected);
}

#[test]
fn dynamic_blocks_nest_keep_their_order_and_work_in_driver_config() {
    let job = job(r#"job j {
      group g {
        task first {}
        dynamic "task" {
          for_each = { b = [2, 3], a = [] }
          iterator = each
          labels   = [each.key]
          content {
            config {
              dynamic "mount" {
                for_each = each.value
                content { to = "${each.key}${mount.key}${mount.value}" }
              }
            }
          }
        }
        task last { user = each.key }
      }
    }"#);
    let tasks = &job.task_groups[0].tasks;
    assert_eq!(
        tasks.iter().map(|task| &task.name).collect::<Vec<_>>(),
        ["first", "a", "b", "last"]
    );
    assert_eq!(json!(tasks[1].config), json!({}));
    assert_eq!(json!(tasks[2].config), json!({ "mount": [{ "to": "b02" }, { "to": "b13" }] }));
    assert_eq!(tasks[3].user, "${each.key}");
    assert_fails(
        refusal("dynamic grop {\nfor_each = []\ncontent {}\n}"),
        r#"did you mean "group"?"#,
    );
    assert_fails(
        refusal("dynamic group {\nfor_each = 1\ncontent {}\n}"),
        "expected a list, set or map",
    );
    assert_fails(refusal("dynamic group { for_each = [] }"), "one content block");
}

#[test]
fn a_field_is_located_or_else_the_block_around_it() {
    let parsed = parse(WEB, &Options::default()).unwrap();
    let locate = |path| parsed.locate(path).map(ToString::to_string);
    assert_eq!(locate(r#"group "front" > task "app" > resources > cpu"#).unwrap(), "job.hcl:11:9");
    assert_eq!(locate(r#"group "front" > task "app" > driver"#).unwrap(), "job.hcl:7:5");
    assert_eq!(locate("priority"), locate(""));
    assert!(locate("").is_some());
}

#[test]
fn a_block_is_located_by_its_number_and_a_task_in_json_by_its_name() {
    let locate =
        |text, path| parse(text, &Options::default()).unwrap().locate(path).unwrap().to_string();
    let hcl = "job j {\nconstraint {}\nconstraint {}\n}";
    assert_eq!(locate(hcl, "constraint 2 > value"), "job.hcl:3:1");
    let bare_task = "job j {\ntask t {\nuser = 1\n}\n}";
    assert_eq!(locate(bare_task, r#"group "t" > task "t" > user"#), "job.hcl:3:1");
    let json = "{\"TaskGroups\": [{\"Name\": \"g\", \"Tasks\": [\n{\"Name\": \"t\"}]}]}";
    assert_eq!(locate(json, r#"group "g" > task "t" > driver"#), "job.hcl:2:1");
}

#[test]
fn json_reads_with_or_without_its_wrapper() {
    let bare = serde_json::to_string(&job(WEB)).unwrap();
    for text in [format!("\u{feff} {{\"job\": {bare}}}"), bare] {
        let parsed = parse(&text, &Options::default()).unwrap();
        assert_eq!((parsed.job, parsed.format), (job(WEB), Format::Json));
    }
    let read = |text| parse(text, &Options { format: Format::Json, ..Options::default() });
    assert_fails(
        read("{\"TaskGroups\": [{},\n {\"count\": \"x\"}]}"),
        "job.hcl:2:12: TaskGroups[1]",
    );
    assert_fails(read("{\"ID\": \"a\"\n \"Name\": 1}"), "job.hcl:2:2: expected `,` or `}`");
    assert_fails(read("[]"), "expected a job");
}
