//! What holds for any input.

use jobspec::{Options, Source, hcl1};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::{evaluate, parse};

const TOKENS: &str = "job j task config dynamic locals for in if else endif endfor var local null \
    true try 0 1.5 1e999 é = == => ? : , . ... * - ! ~ ( ) [ ] { } \" ${ %{ $${ \\ \\u <<E <<-E E \
    # /* */";

/// Every function but `bcrypt`, which is slow on purpose.
const FUNCTIONS: &str = "abs abspath base64decode base64encode basename can ceil chomp chunklist \
    cidrhost cidrnetmask cidrsubnet cidrsubnets coalesce coalescelist compact concat contains \
    convert csvdecode dirname distinct element file filebase64 fileexists fileset flatten floor \
    format formatdate formatlist indent index join jsondecode jsonencode keys length log lookup \
    lower max md5 merge min parseint pathexpand pow range regex_replace replace reverse rsadecrypt \
    setintersection setproduct setunion sha1 sha256 sha512 signum slice sort split strlen strrev \
    substr timeadd title trim trimprefix trimspace trimsuffix try upper urlencode uuidv4 uuidv5 \
    values yamldecode yamlencode zipmap";

/// Arguments at the edges of what functions take.
const EDGES: &str = r#"0 1 -1 0.5 128 9223372036854775807 -9223372036854775808 1e308 null "" "é"
    170141183460469231731687303715884105727 (-170141183460469231731687303715884105727-1)
    "%[0]d" "%.99999f" "%é" "%5" "[\\" "\\p{" "''Y" "::/0" "0.0.0.0/0" "255.255.255.255/32"
    "9999-12-31T23:59:59-23:59" "2562047h" [] [null] [[],[1]] [1,"a"] {} {a=null} setunion([1])"#;

fn word(words: &'static str) -> impl Strategy<Value = &'static str> {
    select(words.split_whitespace().collect::<Vec<_>>())
}

/// Text that Unicode's normalisation leaves as it is.
fn text() -> impl Strategy<Value = String> {
    r#"[ab1 \n\t"'\\$%{}:#~é😀-]{0,12}"#
}

fn json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map(text(), inner, 0..3).prop_map(|map| json!(map)),
        ]
    })
}

/// JSON is HCL too, once its template markers are escaped.
fn as_hcl(value: &Value) -> String {
    value.to_string().replace("${", "$${").replace("%{", "%%{")
}

#[test]
fn a_quoted_key_is_never_yamls_merge_key() {
    assert_eq!(evaluate(r#"yamldecode(yamlencode({ "<<" = 1 }))"#), Ok(json!({ "<<": 1 })));
}

#[test]
fn an_accent_does_not_join_the_escape_before_it() {
    let (text, value) = (r#""<\u0301\t\u0307\u0301""#, json!("<\u{301}\t\u{307}\u{301}"));
    assert_eq!(evaluate(&format!("jsondecode(jsonencode({text}))")), Ok(value.clone()));
    assert_eq!(evaluate(&format!("yamldecode(yamlencode({text}))")), Ok(value));
}

#[test]
fn a_decoded_key_is_composed_as_the_string_that_looks_it_up_is() {
    assert_eq!(evaluate(r#"jsondecode("{\"e\\u0301\": 1}")["e\u0301"]"#), Ok(json!(1)));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn any_run_of_tokens_is_read_or_refused_with_a_place(
        tokens in prop::collection::vec((word(TOKENS), select(vec!["", " ", "\n"])), 0..12),
    ) {
        let text: String = tokens.into_iter().flat_map(<[&str; 2]>::from).collect();
        let errors = [
            parse(&text, &Options::default()).err().map(|error| error.to_string()),
            hcl1::parse(Source::new("job.hcl", text.as_str())).err().map(|error| error.to_string()),
            evaluate(&text).err(),
        ];
        for error in errors.into_iter().flatten() {
            prop_assert!(error.starts_with("job.hcl:"), "{error}");
        }
    }

    #[test]
    fn any_call_answers_or_is_refused_with_a_place(
        name in word(FUNCTIONS),
        arguments in prop::collection::vec(word(EDGES), 3),
    ) {
        for count in 0..=arguments.len() {
            if let Err(error) = evaluate(&format!("{name}({})", arguments[..count].join(", "))) {
                prop_assert!(error.starts_with("job.hcl:3:"), "{error}");
                prop_assert!(!error.contains("no function named"), "{error}");
            }
        }
    }

    #[test]
    fn a_value_survives_hcl_json_and_yaml(value in json()) {
        let written = as_hcl(&value);
        let trips = format!("[for v in [{written}] : [v, jsondecode(jsonencode(v)), yamldecode(yamlencode([v]))[0]]][0]");
        prop_assert_eq!(evaluate(&trips), Ok(json!([value, value, value])));
    }

    #[test]
    fn the_located_json_reader_agrees_with_serde(value in json()) {
        let document = json!({ "a": value });
        let read = hcl1::parse(Source::new("", format!("{document:#}"))).unwrap();
        prop_assert_eq!(read.root.to_json(), document);
    }

    #[test]
    fn a_heredoc_keeps_every_line_but_its_own_end(lines in prop::collection::vec(r#"[EOF \\"$#]{0,5}"#, 0..5)) {
        let body: String = lines.iter().filter(|line| line.trim() != "E").flat_map(|line| [line, "\n"]).collect();
        for ending in ["\n", "\r\n"] {
            prop_assert_eq!(evaluate(&format!("<<E\n{body}E").replace('\n', ending)), Ok(json!(body)));
        }
    }
}
