//! No template takes more than its limits, panics, or shows a secret in an error.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use testkit::Cap;

use super::*;

/// Four times what a rendering may make.
const CAP: Cap = Cap { memory_mib: 256, cpu_seconds: 60 };

const SMALL: Limits = Limits {
    output_bytes: 10_000,
    memory_bytes: 400_000,
    steps: 20_000,
    depth: 150,
    inquiries: 20,
};

#[test]
fn each_way_to_run_away_meets_a_limit() {
    CAP.run(|| {
    for (text, expected) in [
        ("{{range 9999999999}}{{end}}", "over 20000 steps"),
        ("{{range 9999999999}}0123456789{{end}}", "the output is over 10000 bytes"),
        (r#"{{$s := "x"}}{{range 99}}{{$s = print $s $s}}{{end}}"#, "a value is over"),
        ("{{$l := 1}}{{range 60}}{{$l = sprig_list $l $l}}{{end}}", "a value is over"),
        ("{{$l := 1}}{{range 99}}{{$l = sprig_list $l}}{{end}}", "nested over 64"),
        (r#"{{range 999}}{{$_ := sprig_repeat 9999 "x"}}{{end}}"#, "bytes of values"),
        (r#"{{range 999}}{{scratch.MapSet "m" (printf "%999d" .) 1}}{{end}}"#, "bytes of values"),
        ("{{loop 9999999999}}", "a value is over"),
        (r#"{{indent 9999999999 "x"}}"#, "a value is over"),
        (r#"{{printf "%999999d" 1}}"#, "a value is over"),
        (r#"{{regexMatch "(x{999}){999}" ""}}"#, "the pattern is not valid"),
        (r#"{{regexMatch "a[ab]{900}c" (sprig_repeat 9999 "a")}}"#, "over 20000 steps"),
        (r#"{{regexMatch `(?i)\p{Any}` ""}}"#, "over 20000 steps"),
        (
            r#"{{regexMatch (print (sprig_repeat 300 "()") "x{999}") ""}}"#,
            "the pattern is not valid",
        ),
        (r#"{{regexReplaceAll "a" (sprig_repeat 4000 "${") "a" | len}}"#, "over 20000 steps"),
        (r#"{{range 99}}{{nomadVarExists (print .)}}{{end}}"#, "over 20 variables"),
(r#"{{parseYAML (sprig_repeat 200 "[")}}"#, "parseYAML"),
(r#"{{parseYAML (print "[" (sprig_repeat 999 "{a},") "]")}}"#, "bytes of values"),
        (
            r#"{{parseYAML "[&a [1,1,1,1,1,1,1,1], &b [*a,*a,*a,*a,*a,*a,*a,*a], &c [*b,*b,*b,*b,*b,*b,*b,*b], [*c,*c,*c,*c]]"}}"#,
            "a value is over",
        ),
    ] {
        let outcome = describe(Sample::new().rendering(text, SMALL).outcome);
        assert!(
            outcome.starts_with("failed") && outcome.contains(expected),
            "{text}: {outcome:.200}"
        );
    }
});
}

#[test]
fn the_deepest_template_fits_a_threads_stack() {
    CAP.run(|| {
    let groups = format!("{}1{}", "(print ".repeat(60), ")".repeat(60));
    let pattern = format!(r#"{{{{regexMatch "{}{}" ""}}}}"#, "(".repeat(64), ")".repeat(64));
    let deep = format!(r#"{{{{toYAML (parseJSON "{}{}")}}}}"#, "[".repeat(60), "]".repeat(60));
    assert_fails(&[
        (r#"{{define "t"}}{{template "t"}}{{end}}{{template "t"}}"#, "nested over 150"),
        (
            &format!(
                r#"{{{{block "t" 1}}}}{deep}{{{{{groups}}}}}{{{{executeTemplate "t"}}}}{{{{end}}}}"#
            ),
            "nested over 150",
        ),
        (&format!(r#"{{{{block "t" 1}}}}{pattern}{{{{executeTemplate "t"}}}}{{{{end}}}}"#), "nested over 150"),
        (&"{{if 1}}".repeat(100_000), "nested over 64"),
        (&" ".repeat(2 << 20), "over 1048576 bytes"),
    ]);
});
}

#[test]
fn the_default_limits_are_those_of_the_manual() {
    CAP.run(|| {
        assert_fails(&[
            (&"{{$a := 1}}".repeat(1025), "over 1024 variables"),
            (
                r#"{{$s := sprig_repeat 9999 "x"}}{{range 9999}}{{$s}}{{end}}"#,
                "output is over 8388608 bytes",
            ),
            (r#"{{sprig_repeat 9999999999 "x"}}"#, "a value is over 16777216 bytes"),
            (
                r#"{{$s := sprig_repeat 9999 "x"}}{{range 9999}}{{$_ := print $s}}{{end}}"#,
                "makes over 67108864 bytes",
            ),
            (r#"{{range 9999}}{{$_ := file ""}}{{end}}"#, "over 5000000 steps"),
            ("{{range 999}}{{nomadVarExists (print .)}}{{end}}", "over 512 variables"),
            (r#"{{parseJSON (sprig_repeat 1025 (printf "%1024d" 1))}}"#, "over 1048576 bytes"),
            (r#"{{parseYAML (sprig_repeat 1025 (printf "%1024d" 1))}}"#, "over 1048576 bytes"),
            (r#"{{regexMatch (printf "%4097d" 1) ""}}"#, "longer than 4096 bytes"),
            (r#"{{regexMatch "(x{999}){999}" ""}}"#, "size limit of 262144 bytes"),
        ]);
        let delimiters = Delimiters { left: "", right: &"}".repeat(257) };
        let error = Template::parse("", delimiters).unwrap_err();
        assert_eq!(error.message, "a delimiter is over 256 bytes");
    });
}

/// Each of these holds far more than its text or its values suggest.
#[test]
#[ignore = "it takes long, unless it is optimised"]
fn what_is_small_in_a_template_and_large_in_memory_stays_under_the_cap() {
    CAP.run(|| {
        let nested = format!("{}1{}", "(sprig_dict 1 ".repeat(50), ")".repeat(50));
        assert_fails(&[
            (
                &format!("{{{{range 99999}}}}{{{{scratch.Set (print .) {nested}}}}}{{{{end}}}}"),
                "bytes of values",
            ),
            (r#"{{parseYAML (print "[" (sprig_repeat 260000 "{a},") "]")}}"#, "bytes of values"),
(r#"{{parseYAML (print "[" (sprig_repeat 520000 "a,") "]")}}"#, "a value is over"),
(r#"{{$_ := parseJSON (print "[" (sprig_repeat 100000 `{"":0},`) "0]")}}{{loop 300000}}"#, "bytes of values"),
            (
                r#"{{parseJSON (print "[" (sprig_repeat 149000 `{"":0},`) "0]")}}"#,
                "bytes of values",
            ),
        ]);
        let patterns = r#"{{range 32}}{{$many := print (sprig_repeat 31 "()") "(x{999}){7}|" .}}
        {{- regexReplaceAll $many "" (print .)}}{{end}}"#;
        assert_eq!(render(patterns), "");
    });
}

/// Were the first definition read again for each of the others, this would take many minutes.
#[test]
fn a_long_definition_is_not_read_again_for_each_blank_one() {
    CAP.run(|| {
        let (first, blanks) = (" ".repeat(600_000), r#"{{define "t"}}{{end}}"#.repeat(20_000));
        let text = format!(r#"{{{{define "t"}}}}{first}x{{{{end}}}}{blanks}"#);
        assert_eq!(render(&(text + r#"{{executeTemplate "t" | trimSpace}}"#)), "x");
    });
}

/// Every word that the manual gives in code style and that is a function.
fn functions() -> Vec<String> {
    let manual = include_str!("../../../../docs/reference/template-functions.md");
    let words = manual.split('`').filter_map(|code| code.split(' ').next());
    let words = words.filter(|word| {
        word.starts_with(char::is_lowercase) && word.chars().all(char::is_alphanumeric)
    });
    let names = words.flat_map(|word| [word.to_owned(), format!("sprig_{word}")]);
    let is_known =
        |name: &String| Template::parse(&format!("{{{{{name}}}}}"), Delimiters::default()).is_ok();
    Vec::from_iter(names.filter(is_known).collect::<std::collections::BTreeSet<_>>())
}

#[rustfmt::skip]
const OPERANDS: &[&str] = &[
    "nil", "true", "0", "-1", "3", "9223372036854775807", "-9223372036854775808", "1e308", r#""""#,
    r#""web""#, r#""é\xff%[9]*.*d%""#, "(loop 3)", r#"(tree "app")"#, r#"(service "web")"#, "scratch",
    r#"(sprig_dict "a/b" 1 "a" nil)"#, r#"(nomadVar "private")"#, r#"(nomadVar "private").word"#,
    r#"(env "PASSWORD")"#, r#"(print "(locked" (file "local/word"))"#,
];

#[test]
fn no_function_panics_or_shows_a_secret_when_it_fails_or_waits() {
    let (functions, mut world) = (functions(), Sample::new());
    assert!(functions.len() > 150, "{}", functions.len());
    let count = OPERANDS.len();
    for function in functions {
        for round in 0..6 * count {
            // Each operand comes in each position, among others that vary.
            let (arity, stride) = (1 + round / count / 2, 1 + round / count % 2 * round);
            let operands = (0..arity).map(|position| OPERANDS[(round + position * stride) % count]);
            let text = format!("{{{{{function} {}}}}}", Vec::from_iter(operands).join(" "));
            match world.rendering(&text, SMALL).outcome {
                Outcome::Rendered(_) => {}
                other => assert!(!describe(other).contains(SECRET), "{text}"),
            }
        }
    }
}

#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "{{", "{{- ", "}}", " -}}", "}}{{", "}}{{end}}", " ", "if ", "else", "range ", "with ", "break",
    "define \"t\"", "template \"t\"", "block \"t\" ", "$", "$a", ":=", "=", ",", "(", ")", "|", ".",
    ".a", "\"", "`", "'", "\\", "/*", "*/", "é", "9", "99999", "print ", "loop ", "scratch.Get ",
];

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn no_jumble_of_tokens_panics_or_outgrows_its_output(tokens in vec(select(TOKENS), 0..12)) {
        let text = format!("{{{{range $a := 9}}}}{{{{{}}}}}{{{{end}}}}", tokens.concat());
        match Sample::new().rendering(&text, SMALL).outcome {
            Outcome::Rendered(output) => prop_assert!(output.len() <= SMALL.output_bytes),
            Outcome::Failed(error) => prop_assert!(error.column <= text.chars().count() + 1),
            Outcome::Waiting(wait) => panic!("{wait}"),
        }
    }

    #[test]
    fn no_format_panics(format in r"(%[-+ 0#]?(\[[0-3]\])?[*9]?(\.[*2]?)?[a-zGTUXé]?){1,3}") {
        render(&format!(r#"{{{{printf `{format}` -3 -1.5 "é\xff" (loop 2)}}}}"#));
    }

    #[test]
    fn any_string_comes_back_from_yaml_and_json(text in "[-a1é:#'\"\\\\ \n\t.?&|,\\[~]{0,6}") {
        let literal = serde_json::Value::from(text);
        for (write, read) in [("toYAML | printf \"%s\\n\"", "parseYAML"), ("toJSON", "parseJSON")] {
            let template = format!(
                "{{{{$v := sprig_dict {literal} (sprig_list {literal})}}}}\
                 {{{{eq (toJSON $v) ($v | {write} | {read} | toJSON)}}}}"
            );
            prop_assert_eq!(render(&template), "true", "{}", write);
        }
    }
}
