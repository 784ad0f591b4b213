//! Files that ask for too much are refused, under a cap and on a test thread's 2 MiB of stack.

use jobspec::limits::{MAX_FILE_BYTES, MAX_NESTING};
use jobspec::{Options, Source, hcl1};
use serde_json::json;
use testkit::Cap;

use crate::{assert_fails, evaluate, evaluate_with, parse};

/// Twice what evaluation may make.
const CAP: Cap = Cap { memory_mib: 256, cpu_seconds: 60 };

/// What goes before and after a value to nest it one level deeper.
const NESTERS: [(&str, &str); 12] = [
    ("(", ")"),
    ("[", "]"),
    ("{ a = ", "}"),
    ("-", ""),
    ("abs(", ")"),
    ("try(", ", 0)"),
    ("[0, 1][", "]"),
    ("\"0${", "}\""),
    ("true ? ", " : 1"),
    ("[for x in [1] : ", "][0]"),
    ("{ for x in [1] : x => ", "}[1] + 0 == 1 && true ? 1 : 0"),
    ("", "[*]"),
];

/// One string of 1 MiB, and a list of a thousand numbers.
const LARGE: &str = "locals {\nbig = format(\"%1048576s\", \"\")\nmany = range(1000)\n}";

fn nest((before, after): (&str, &str), depth: usize) -> String {
    format!("{}1{}", before.repeat(depth), after.repeat(depth))
}

fn evaluate_large(expression: &str) -> Result<(), String> {
    evaluate_with(LARGE, expression, &Options::default()).map(drop)
}

#[test]
fn a_file_may_be_as_large_as_the_limit_and_no_larger() {
    CAP.run(|| {
        let file = |size: usize| "job j {}".to_owned() + &" ".repeat(size - "job j {}".len());
        assert!(parse(&file(MAX_FILE_BYTES), &Options::default()).is_ok());
        let too_large = file(MAX_FILE_BYTES + 1);
        assert_fails(parse(&too_large, &Options::default()), "limit of 2 MiB");

        let (source, base) = (Source::new("", too_large), tempfile::tempdir().unwrap());
        assert_fails(jobspec::parse_volume(&source), "limit of 2 MiB");
        assert_fails(jobspec::parse_variable(&source), "limit of 2 MiB");
        assert_fails(jobspec::parse_profiles(&source, |_| None), "limit of 2 MiB");
        assert_fails(jobspec::parse_policy(source.clone()), "limit of 64 KiB");
        let with_variables = Options { var_files: vec![source], ..Options::default() };
        assert_fails(parse("job j {}", &with_variables), "limit of 2 MiB");
        std::fs::File::create(base.path().join("vast")).unwrap().set_len(1 << 40).unwrap();
        let with_files = Options { base_dir: Some(base.path().into()), ..Options::default() };
        assert_fails(evaluate_with("", r#"file("vast")"#, &with_files), "limit of 2 MiB");
    });
}

#[test]
fn expressions_nest_up_to_the_limit_and_no_further() {
    CAP.run(|| {
        for nester in NESTERS {
            let deepest = nest(nester, MAX_NESTING - 3);
            assert_eq!(evaluate(&deepest).err(), None, "{nester:?}");
            assert_fails(evaluate(&nest(nester, 10_000)), "limit of 64");
        }
        let directives = format!("\"{}\"", nest(("%{ if true }", "%{ endif }"), 10_000));
        assert_fails(evaluate(&directives), "limit of 64");
    });
}

#[test]
fn blocks_and_documents_have_the_same_limit() {
    CAP.run(|| {
        assert_fails(parse(&"a {\n".repeat(10_000), &Options::default()), "limit of 64");
        let labels = format!("job j {{ task t {{ config {{ {}{{}} }} }} }}", "a ".repeat(10_000));
        assert_fails(parse(&labels, &Options::default()), "limit of 64");
        for text in ["a {", "a ", "a = [{", "{\"a\":"] {
            assert_fails(hcl1::parse(Source::new("", text.repeat(10_000))), "limit of 64");
        }
    });
}

/// As a job, each of these groups would take over a kilobyte.
#[test]
fn a_document_has_a_limited_number_of_parts() {
    CAP.run(|| {
        let groups = format!(r#"{{"TaskGroups": [{}]}}"#, "{},".repeat(690_000));
        assert_fails(parse(&groups, &Options::default()), "limit of 100000 blocks");
    });
}

#[test]
fn values_cannot_grow_deep_by_other_ways() {
    CAP.run(|| {
        let chain: String = (0..100).map(|n| format!("l{n} = [local.l{}]\n", n + 1)).collect();
        let locals = format!("locals {{\n{chain}l100 = 0\n}}");
        assert_fails(evaluate_with(&locals, "1", &Options::default()), "limit of 64");
        assert_fails(evaluate(&format!("jsondecode({:?})", nest(("[", "]"), 100))), "limit of 64");
        assert_fails(evaluate(&format!("yamldecode({:?})", "- ".repeat(10_000))), "limit of 64");
    });
}

#[test]
fn long_flat_runs_take_no_stack() {
    assert_eq!(evaluate(&nest(("1 + ", ""), 20_000)), Ok(json!(20_001)));
    assert!(evaluate(&format!("attr{}", ".a".repeat(20_000))).is_ok());
}

#[test]
fn no_value_outgrows_the_limit() {
    CAP.run(|| {
        let aliases: String = (0..40).map(|n| format!("- &a{} [*a{n}, *a{n}]\n", n + 1)).collect();
        for expression in [
            "[for a in local.many : local.big]",
            r#""%{ for a in local.many }${local.big}%{ endfor }""#,
            r#"format("%99999999999s", "")"#,
            r#"indent(99999999999, "a\nb")"#,
            "join(local.big, local.many)",
            r#"replace(local.big, " ", local.big)"#,
            r#"regex_replace(local.big, " ", local.big)"#,
            r#"split("", local.big)"#,
            r#"urlencode(replace(local.big, " ", "//////"))"#,
            "setproduct(local.many, local.many, local.many, local.many)",
            "setproduct([local.big], local.many)",
            &format!("yamldecode({:?})", format!("- &a0 x\n{aliases}")),
            r#"try(indent(99999999999, "a\nb"), "hidden")"#,
        ] {
            assert_fails(evaluate_large(expression), "limit of 16 MiB");
        }
    });
}

#[test]
fn work_is_limited_and_try_cannot_hide_it() {
    CAP.run(|| {
    for expression in [
        r#""%{ for a in local.many }%{ for b in local.many }%{ for c in local.many }%{ endfor }%{ endfor }%{ endfor }""#,
        "[for a in local.many : local.big == local.big]",
        "[for a in local.many : can(trimprefix(local.big, []))]",
        "formatlist(\"%s%s\", local.many, local.big) == []",
        &format!(r#"regex_replace("a", "(?i){}", "")"#, r"\\p{Any}".repeat(1000)),
        r#"try(bcrypt("a", 31), "hidden")"#,
        r#"bcrypt("a", 15)"#,
        r#"rsadecrypt("", local.big)"#,
        "range(1025)",
        r#"regex_replace("a", local.big, "")"#,
        "[for a in local.many : lookup({}, local.big, 0)]",
        r#"regex_replace("a", "((a{999}){999}){999}", "")"#,
    ] {
        assert_fails(evaluate_large(expression), "passes the limit");
    }
});
}

#[test]
fn work_that_leaves_a_small_result_is_paid_for() {
    CAP.run(|| {
        for expression in [
            r#"[for a in range(10) : indent(16000000, "")]"#,
            r#"regex_replace("a", "a", replace(format("%10000s", ""), " ", "$${"))"#,
        ] {
            assert_fails(evaluate(expression), "limit of 128 MiB");
        }
    });
}

/// Were a set's contents written out again at each level, this would copy 60 GB.
#[test]
fn nested_sets_are_ordered_in_one_pass_each() {
    Cap { cpu_seconds: 8, ..CAP }.run(|| {
        let value = nest(("[[], ", "]"), 55).replace("[], 1", r#"format("%15000000s", "")"#);
        let wanted = nest(("set(", ")"), 55).replace('1', "string");
        assert_eq!(evaluate(&format!("length(convert({value}, {wanted}))")), Ok(json!(2)));
    });
}

/// An escape takes six bytes, so what is refused only once it is whole takes 100 MB.
#[test]
#[ignore = "it takes long, unless it is optimised"]
fn an_encoding_stops_at_the_limit() {
    Cap { memory_mib: 96, ..CAP }.run(|| {
        let controls =
            r#"replace(format("%16000s", ""), " ", replace(format("%1000s", ""), " ", "\u0001"))"#;
        for function in ["jsonencode(", "yamlencode(", "format(\"%#v\", "] {
            assert_fails(evaluate(&format!("{function}{controls})")), "limit of 16 MiB");
        }
    });
}

#[test]
#[ignore = "it takes long, unless it is optimised"]
fn the_densest_files_are_read_under_the_cap() {
    CAP.run(|| {
        let filled = |piece: &str| piece.repeat((MAX_FILE_BYTES - 200) / piece.len());
        for (before, piece, after) in
            [("[", "1,", "]"), ("[", "a,", "]"), ("a", ".a", ""), ("", "1+", "1")]
        {
            drop(evaluate(&[before, &filled(piece), after].concat()));
        }
        for piece in ["a{}\n", "task a{}\n"] {
            assert!(parse(&format!("job j {{\n{}}}", filled(piece)), &Options::default()).is_err());
        }
        for piece in ["a=1 ", "a{}", "a b c d e f{}"] {
            assert!(jobspec::parse_volume(&Source::new("", filled(piece))).is_err());
        }
        let flow = r#"yamldecode("[${replace(format("%400000s", ""), " ", "a,")}]")"#;
        assert_fails(evaluate(flow), "passes the limit");
        let maps = format!(r#"{{"a": [{}]}}"#, r#"{"":0},"#.repeat(99_000));
        let options = Options { var_files: vec![Source::new("", maps)], ..Options::default() };
        assert_fails(evaluate_with("variable a {}", "var.a", &options), "limit of 16 MiB");
    });
}

#[test]
fn a_pattern_with_many_groups_must_be_small() {
    CAP.run(|| {
        let groups =
            |count| evaluate(&format!(r#"regex_replace("a", "{}a", "b")"#, "()".repeat(count)));
        assert_eq!(groups(100), Ok(json!("b")));
        assert_fails(groups(3000), "limit of size");
    });
}

#[test]
fn the_finished_job_is_limited() {
    CAP.run(|| {
    let repeated = |name: &str, content: &str| {
        format!(
            "dynamic {name} {{\nfor_each = local.many\nlabels = [1]\ncontent {{\n{content}\n}}\n}}"
        )
    };
    for body in [
        repeated("group", &repeated("task", "")),
        repeated("task", "user = local.big"),
        format!("vault {{ role = local.big }}\n{}", repeated("task", "")),
    ] {
        let text = format!("{LARGE}\njob j {{\n{body}\n}}");
        assert_fails(parse(&text, &Options::default()).map(drop), "passes the limit");
    }
});
}

#[test]
fn an_error_in_a_long_line_stays_short_and_harmless() {
    let error = evaluate(&format!("[{0} \u{1b}[2J {0}]", "1, ".repeat(10_000))).unwrap_err();
    assert!(error.len() < 500 && !error.contains('\u{1b}'), "{error}");
}
