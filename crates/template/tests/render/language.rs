//! Go's own syntax.

use super::*;

#[test]
fn actions_do_what_gos_do() {
    assert_renders(&[
        ("a \n{{- /* }} */ -}}\n b {{- -1}} {{-1}} {{3 -}} c", "ab-1 -1 3c"),
        ("{{$x := 1}}{{if true}}{{$x = 2}}{{$x := 3}}{{$x}}{{end}}{{$x}}", "32"),
        ("{{$x := 1}}{{range 2}}{{$x := add $x 1}}{{$x}}{{end}}", "22"),
        ("{{if $x := 0}}a{{else if $y := 2}}{{$x}}{{$y}}{{end}}", "02"),
        (
            "{{range $i, $n := loop 5 9}}{{if eq $i 1}}{{continue}}{{else if eq $n 8}}{{break}}{{end}}{{$n}}{{end}}",
            "57",
        ),
        ("{{range 2}}{{range 0}}{{else}}x{{break}}{{end}}y{{end}}", "x"),
        (r#"{{range $k, $v := sprig_dict "b" 1 "a" 2}}{{$k}}{{$v}}{{end}}"#, "a2b1"),
        (
            r#"{{template "t" 2}}{{define "t"}}{{if .}}{{$}}{{template "t" (subtract 1 .)}}{{end}}{{end}}"#,
            "21",
        ),
        (
            r#"{{block "b" 1}}<{{.}}>{{end}}{{template "b"}}{{executeTemplate "b" 2 | len}}"#,
            "<1><<no value>>3",
        ),
        (r#"{{and 1 0 (divide 0 1)}} {{or "" "x" (divide 0 1)}} {{0 | or ""}}"#, "0 x 0"),
        ("{{\"\\x41\\101\\u00e9\"}}{{`\\n`}}{{'\\n'}}{{.5}}{{0b11}}{{\n1\n}}", "AAé\\n100.531"),
        (r#"{{(sprig_dict "a" (sprig_dict "b" 1)).a.b}} {{println 1 "a"}}"#, "1 1 a\n"),
        (r#"{{lt 1 2}} {{ge "a" "b"}} {{eq 1 2 1}} {{ne 1 1.5}}"#, "true false true true"),
        (
            r#"{{printf "%.3g|%8.3f|%+05d|%.3d|%[1]v" 1234.5 -2.5 7 7}}"#,
            "1.23e+03|  -2.500|+0007|007|1234.5",
        ),
    ]);
}

#[test]
fn a_mistake_has_a_line_a_column_and_a_cause() {
    assert_fails(&[
        ("a\n é{{ nope }}", "line 2, column 6: there is no function \"nope\""),
        ("\n\n  {{ if 1 }}", "line 3, column 3: a {{if}} has no {{end}}"),
        ("{{ 1 }}\n{{ print (divide 0 1) }}", "line 2, column 11: divide: division by zero"),
        (
            "{{define \"t\"}}\n{{len 1}}{{end}}{{executeTemplate \"t\"}}",
            "line 2, column 3: len: an integer",
        ),
        ("{{if 1}}{{$x := 1}}{{end}}{{$x}}", "$x is not declared"),
        ("{{$x := 1}}{{define \"t\"}}{{$x}}{{end}}", "$x is not declared"),
        ("{{break}}", "outside any {{range}}"),
        ("{{1 2}}", "only a function takes arguments"),
        ("{{toLower}}", "it takes 1, and got 0"),
        ("{{.db-host}}", "use index"),
        ("{{template \"none\"}}", "no template of this name"),
        ("{{\"a}}", "no closing"),
        ("{{plugin \"x\"}}", "\"plugin\" is not supported"),
        ("{{writeToFile}}", "\"writeToFile\" is not supported"),
        ("{{if false}}{{secret \"x\"}}{{end}}", "no Vault"),
        ("{{connect \"x\"}}", "no Consul Connect"),
    ]);
}

#[test]
fn other_delimiters_leave_braces_as_text() {
    let delimiters = Delimiters { left: "[[", right: "]]" };
    let template = Template::parse("{{ .x }} [[- /* c */]] [[ `]]` -]] !", delimiters).unwrap();
    let rendering = template.render(&mut Sample::new(), Limits::default());
    assert_eq!(describe(rendering.outcome), "{{ .x }} ]]!");
}

#[test]
fn a_missing_key_can_be_made_an_error() {
    let template = Template::parse(r#"{{(nomadVar "private").nope}}"#, Delimiters::default());
    let template = template.unwrap().error_on_missing_key(true);
    let outcome = template.render(&mut Sample::new(), Limits::default()).outcome;
    assert_eq!(describe(outcome), "failed: line 1, column 3: the map has no key \"nope\"");
}

#[test]
fn bytes_that_are_no_text_come_through() {
    let rendering = Sample::new().rendering(r#"{{base64Decode "/wD+\n"}}"#, Limits::default());
    assert_eq!(rendering.outcome, Outcome::Rendered(vec![0xff, 0, 0xfe]));
}
