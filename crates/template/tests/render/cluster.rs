//! Reading variables, keys and services, and waiting for them.

use std::collections::BTreeSet;

use super::*;

#[test]
fn a_key_is_the_value_of_its_variable_or_else_an_item_of_its_parent() {
    assert_renders(&[
        (r#"{{key "app/max"}} {{key "/app/min@dc1"}} {{key "app/a.conf"}}"#, "15 5 x"),
        (
            r#"{{keyExists "app/blank"}} {{keyExists "app"}} {{keyOrDefault "app/no" "d"}}"#,
            "true false d",
        ),
        (r#"{{range ls "app/"}}{{.Key}}={{.Value}} {{end}}"#, "a.conf=x blank= max=15 min=5 "),
        (r#"{{tree "app" | explode}}"#, "map[a.conf:x blank: db:map[host:h port:1] max:15 min:5]"),
        (
            r#"{{range $k, $l := tree "app" | byKey}}{{$k}}:{{range $l}}{{.Key}},{{end}}{{end}}"#,
            "db:host,port,",
        ),
        (r#"{{range ls ""}}{{.Path}}{{end}} {{tree "none"}}"#, "apple []"),
    ]);
}

#[test]
fn service_filters_by_health_tag_and_datacenter() {
    for (query, expected) in [
        (r#"service "web""#, "i1 i2 "),
        (r#"service "a.web""#, "i1 "),
        (r#"service "web@dc0~_agent""#, "i2 "),
        (r#"service "web|passing,warning""#, "i1 i2 i3 "),
        (r#"service "web" "critical""#, "i4 "),
        (r#"service "web|any""#, "i1 i2 i3 i4 "),
        (r#"service "web?ns=other|any""#, ""),
        (r#"nomadService "web""#, "i1 i2 i3 i4 "),
        (r#"index (service "web" | byMeta "shard|int,zone") "00002__no_zone_""#, "i2 "),
    ] {
        assert_renders(&[(&format!("{{{{range {query}}}}}{{{{.ID}}}} {{{{end}}}}"), expected)]);
    }
    let fields = r#"{{range service "a.web"}}{{.Node}} {{.Address}}:{{.Port}} {{.Status}} {{.ServiceMeta.shard}}{{.ServiceMeta.nope}}{{end}}"#;
    assert_renders(&[(fields, "n1 10.0.0.1:8001 passing 1")]);
    assert_fails(&[(r#"{{service "web|well"}}"#, "a filter must be")]);
}

#[test]
fn nodes_go_by_name_and_the_tasks_own_needs_none() {
    let peers = "{{with $own := node}}{{range nodes}}\
        {{if ne .Address $own.Node.Address}}{{.Address}}{{end}}{{end}}{{end}}";
    assert_renders(&[
        (peers, "10.0.0.1"),
        ("{{range nodes}}{{.Node}}:{{.Meta.rack}} {{end}}", "east:r2 west:r1 "),
        (r#"{{range nodes "@dc1~_agent"}}{{.TaggedAddresses.lan}}{{end}}"#, "10.0.0.1"),
        (r#"{{(node "west").Node.Datacenter}} {{not (node "west@dc2")}}"#, "dc1 true"),
        ("{{datacenters}}", "[dc1 dc2]"),
    ]);
}

#[test]
fn a_rendezvous_spreads_askers_and_moves_only_those_whose_instance_left() {
    let choices = |world: &mut Sample| {
        let text = r#"{{range 40}}{{range nomadService 1 (print .) "web"}}{{.ID}} {{end}}{{end}}"#;
        let chosen = describe(world.rendering(text, Limits::default()).outcome);
        Vec::from_iter(chosen.split_whitespace().map(str::to_owned))
    };
    let mut world = Sample::new();
    let before = choices(&mut world);
    assert_eq!((before.len(), BTreeSet::from_iter(&before).len()), (40, 4));
    world.instances.remove(1);
    assert!(
        before.iter().zip(choices(&mut world)).all(|(old, new)| (*old == new) == (old != "i2"))
    );
}

#[test]
fn with_no_server_one_pass_meets_every_inquiry_and_no_default_is_taken() {
    let text = r#"{{keyOrDefault "a/b" "d"}}{{nomadVarExists "v@ops"}}{{nomadVar "v@ops"}}
        {{range services}}{{service .Name}}{{end}}{{divide (len (service "web")) 1}}"#;
    let rendering =
        Sample { has_server: false, ..Sample::new() }.rendering(text, Limits::default());
    assert_eq!(rendering.inquiries.len(), 5, "{:?}", rendering.inquiries);
    let outcome = describe(rendering.outcome);
    assert!(outcome.starts_with("waiting: line 1, column 3") && outcome.ends_with("answered yet"));
}

#[test]
fn a_wait_does_not_name_what_may_have_come_of_a_secret() {
    let text = r#"{{nomadService 1 "key" (env "PASSWORD")}}"#;
    let rendering =
        Sample { has_server: false, ..Sample::new() }.rendering(text, Limits::default());
    assert!(describe(rendering.outcome).ends_with("what is read here: no server has answered yet"));
}

#[test]
fn a_wait_says_what_is_lacking() {
    let cases = [
        (
            r#"{{(nomadVar "none").a | parseInt}}"#,
            "\"none\" in namespace \"default\": it does not exist",
        ),
        (r#"{{nomadVar (print "x/" (env "NOMAD_JOB_ID"))}}"#, "\"x/p\""),
        (r#"{{key "app/max"}}{{key "app/no"}}"#, "item \"value\" of variable \"kv/app/no\""),
        (r#"{{nomadVarExists "locked"}}"#, "no policy covers locked"),
        (r#"{{keyOrDefault "app/locked" "d"}}"#, "no policy covers kv/app/locked"),
        (r#"{{nomadVarListSafe "none"}}"#, "there are none"),
        (r#"{{safeTree "none"}}"#, "there are none"),
        (r#"{{safeLs "ap"}}"#, "there are none"),
    ];
    assert_each(&cases, |given, part| given.starts_with("waiting: ") && given.contains(part));
}
