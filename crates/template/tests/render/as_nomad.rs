//! Where the manuals are silent. Nomad 1.11.3 gives each of these results.

use super::*;

#[test]
fn a_variables_items_are_structs_that_print_as_strings_as_in_nomad() {
    for (body, expected) in [
        ("{{.}}", "map[a:1 b:two empty:]"),
        ("{{.a}}|{{.nope}}|{{.a.Key}}|{{.a.Value}}|{{.nope.Value}}", "1||a|1|"),
        ("{{.Keys}} {{.Values}} {{.Tuples}}", "[a b empty] [1 two ] [{a 1} {b two} {empty }]"),
        ("{{. | toJSON}} {{.a | toJSON}}", r#"{"a":"1","b":"two","empty":""} "1""#),
        ("{{.Tuples | toJSON}}", r#"[{"K":"a","V":"1"},{"K":"b","V":"two"},{"K":"empty","V":""}]"#),
        ("{{if .empty}}t{{else}}f{{end}}{{if .nope}}t{{else}}f{{end}}", "tt"),
        (r#"{{printf "%s %q %v" .a .a .a}} {{.a | sprig_quote}}"#, r#"1 "1" 1 "1""#),
        (r#"{{index . "nope"}}|{{index . "a"}}|{{len .}}"#, "|1|3"),
        ("{{.Parent.Items}} {{.a.Parent.Metadata.Path}}", "map[a:1 b:two empty:] nomad/jobs/p"),
        ("{{.Metadata}} {{.a.Metadata.Path}}", "nomad/jobs/p nomad/jobs/p"),
        ("{{.Metadata.CreateTime.Time}}", "2026-12-31 05:59:43.18675131 +0000 UTC"),
        (
            "{{.Metadata | toJSON}}",
            r#"{"Namespace":"default","Path":"nomad/jobs/p","CreateIndex":10,"ModifyIndex":10,"CreateTime":1798696783186751310,"ModifyTime":1798696783186751310}"#,
        ),
        (r#"{{nomadVarList "nomad/jo"}}"#, "[nomad/jobs/p]"),
    ] {
        let text = format!(r#"{{{{with nomadVar "nomad/jobs/p"}}}}{body}{{{{end}}}}"#);
        assert_renders(&[(&text, expected)]);
    }
}

#[test]
fn an_instance_has_the_fields_and_sorted_tags_that_it_has_in_nomad() {
    let id = AllocId::MAX;
    let json = format!(
        r#"[{{"ID":"i1","Name":"web","Node":"{id}","Address":"10.0.0.1","Port":8001,"Datacenter":"dc1","Tags":["a","b"],"JobID":"w","AllocID":"{id}"}}]"#
    );
    assert_renders(&[
        (r#"{{nomadService "a.web" | toJSON}}"#, &json),
        (r#"{{nomadService "none"}} {{nomadService "web" | byTag | len}}"#, "[] 2"),
        ("{{nomadServices | toJSON}}", r#"[{"Name":"web","Tags":["a","b"]}]"#),
    ]);
}

#[test]
fn helpers_treat_their_edges_as_nomad_does() {
    assert_renders(&[
        (r#"{{env "NOPE"}}|{{envOrDefault "NOPE" "d"}}|{{envOrDefault "EMPTY" "d"}}"#, "|d|"),
        (r#"{{.}} {{.x}} {{scratch.Get "x"}}"#, "<no value> <no value> <no value>"),
        (r#"{{scratch.Set "a" 1}}|{{scratch.MapValues "z"}}"#, "|[]"),
        (r#"{{"a\n\nb\n" | indent 2}}|{{sprig_indent 2 "a\n\nb"}}"#, "  a\n\n  b\n|  a\n  \n  b"),
        (
            r#"{{" a,b " | split ","}} {{"" | split "," | len}} {{"ab" | split ""}}"#,
            "[a b] 0 [a b]",
        ),
        (r#"{{"hello wOrld a_b c-d e'f" | toTitle}}"#, "Hello WOrld A_b C-D E'f"),
        (
            r#"{{parseInt ""}} {{parseBool ""}} {{parseJSON ""}} {{parseYAML ""}}"#,
            "0 false map[] map[]",
        ),
        ("{{divide 2 7}} {{divide 2.0 7}} {{add 1 1.5}} {{modulo 3 -7}}", "3 3.5 2.5 -1"),
        (r#"{{1e6}} {{1.0}} {{0.00001}} {{parseJSON "1234567"}}"#, "1e+06 1 1e-05 1.234567e+06"),
        (r#"{{trimPrefix "a" "abc"}} {{trimSuffix "c" "abc"}} {{trim "a" "aba"}}"#, "bc ab b"),
        (r#"{{"a:1\nb:2:3\nc" | splitToMap "\n" ":"}}"#, "map[a:1 b:2:3]"),
        (
            r#"{{hmacSHA256Hex "m" "k"}} {{md5sum "a"}}"#,
            "b60090e3052297aeb5a080889ce2fc4bca957e756faeb4df7d31800ca1e771ec 0cc175b9c0f1b6a831c399e269772661",
        ),
        (
            r#"{{$a := parseJSON `{"a":1,"m":{"x":1,"e":""}}`}}{{mergeMap $a (parseJSON `{"a":2,"b":3,"m":{"x":2,"y":3,"e":"f"}}`)}}"#,
            "map[a:1 b:3 m:map[e:f x:1 y:3]]",
        ),
        (
            r#"{{mergeMapWithOverride (parseJSON `{"a":1,"m":{"x":1}}`) (parseJSON `{"a":2,"b":3,"m":{"x":2,"y":3}}`)}}"#,
            "map[a:2 b:3 m:map[x:2 y:3]]",
        ),
        (
            r#"{{"a: 1\nb: [yes, 1.5, ~, '2', 0x10]" | parseYAML}}"#,
            "map[a:1 b:[true 1.5 <nil> 2 16]]",
        ),
        (r#"{{contains "a" "abc"}} {{in "abc" "b"}}"#, "true true"),
        (
            r#"{{regexReplaceAll "(a)(b)" "$1x ${1}x $2" "ab"}} {{replaceAll "" "-" "ab"}}"#,
            " ax b -a-b-",
        ),
        (
            r#"{{timestamp "Mon Monday Jan January _2 02 002 06 3:04:05.000 .999 PM pm MST Z07:00 -0700"}}"#,
            "Thu Thursday Dec December 31 31 365 26 5:59:58.148 .148 AM am UTC Z +0000",
        ),
        (r#"{{sockaddr `GetInterfaceIP "lo"`}}"#, ""),
        (
            r#"{{sprig_split "," "a,b"}} {{sprig_list 1 "a" | sprig_join "-"}}"#,
            "map[_0:a _1:b] 1-a",
        ),
        (
            r#"{{sprig_trunc -2 "abc"}} {{sprig_substr 1 -1 "abc"}} {{sprig_add 1 "2" 3}}"#,
            "bc bc 6",
        ),
        (r#"{{sprig_squote "a" 1}} {{sprig_int "x"}} {{sprig_toString nil}}"#, "'a' '1' 0 <nil>"),
        (r#"{{sprig_snakecase "fooBar baz"}} {{sprig_camelcase "foo_bar"}}"#, "foo_bar_baz FooBar"),
    ]);
    assert_fails(&[
        (r#"{{mustEnv "EMPTY"}}"#, "\"EMPTY\" is not set, or is empty"),
        (r#"{{add "1" 2}}"#, "argument 1 is a string, not a number"),
        (r#"{{sprig_env "EMPTY"}}"#, "no function"),
    ]);
}

#[test]
fn printf_and_the_escapers_write_what_they_do_in_nomad() {
    assert_renders(&[
        (
            r#"{{printf "%5.2f|%x|%X|%08b|%o|%c|%U|%e|%g|%+d|%5t|%T %T %T|%d|%s|%!|%[1]v %#v %#x|% x|%.2s|%*d" 3.14159 255 "hi" 5 8 65 233 1234.5 1e-7 3 true 1 "a" 1.5 "a" 1}}"#,
            &format!(
                " 3.14|ff|6869|00000101|10|A|U+00E9|1.234500e+03|1e-07|+3| true|int string float64|\
                 %!d(string=a)|%!s(int=1)|%!!(MISSING)|3.14159 255 0x6869| 5|%!s(int=08)|{:>65}",
                233
            ),
        ),
        (r#"{{printf "%d"}} {{printf "a" 1 "b"}}"#, "%!d(MISSING) a%!(EXTRA int=1, string=b)"),
        (r#"{{printf "%v %s %q" nil nil (split "," "a,b")}}"#, r#"<nil> %!s(<nil>) ["a" "b"]"#),
        (r#"{{printf "%05s|%-4d|%#v|%+q" "a" 1 "x" "é"}}"#, r#"0000a|1   |"x"|"\u00e9""#),
        (r#"{{html "<a'\">&"}} {{urlquery "a b&é~"}}"#, "&lt;a&#39;&#34;&gt;&amp; a+b%26%C3%A9~"),
        (r#"{{js "a'\"<=é\n"}}"#, r#"a\'\"\u003C\u003Dé\u000A"#),
        (
            r#"{{slice "abcd" 1 3}} {{index "ab" 1}} {{'a'}} {{0x1F}} {{1_000}} {{017}}"#,
            "bc 98 97 31 1000 15",
        ),
        ("{{range 3}}{{.}}{{end}} {{with 0}}a{{else with 2}}{{.}}{{end}}", "012 2"),
    ]);
}

const DOCUMENT: &str = r#"{"a b":"-x","big":12345678,"c":"a: b","e":"","f":1.5,"l":[1,"x",[2,3],{"j":[],"k":"v"}],"m":{"o":{},"x":{"y":"z"}},"m2":"a\nb","ml":"a\nb\n","n":1,"q":"123","s":"a<b&","st":"*x","t":true,"u":"é","y":"yes","z":null}"#;

const YAML: &str = r#"a b: -x
big: 1.2345678e+07
c: 'a: b'
e: ""
f: 1.5
l:
- 1
- x
- - 2
  - 3
- j: []
  k: v
m:
  o: {}
  x:
    "y": z
m2: |-
  a
  b
ml: |
  a
  b
"n": 1
q: "123"
s: a<b&
st: '*x'
t: true
u: é
"y": "yes"
z: null"#;

const TOML: &str = r#""a b" = "c"
l = ["a", "b"]
n = 1.0
s = "a\"b"

[m]
  k = true
  [m.x]
    y = "z"

[[t]]
  a = "1"

[[t]]
  a = "2""#;

#[test]
fn documents_are_laid_out_as_nomad_lays_them_out() {
    let through = |json: &str, function| format!("{{{{`{json}` | parseJSON | {function}}}}}");
    let tables = r#"{"s":"a\"b","n":1,"l":["a","b"],"m":{"x":{"y":"z"},"k":true},"t":[{"a":"1"},{"a":"2"}],"a b":"c"}"#;
    assert_renders(&[
        (&through(DOCUMENT, "toUnescapedJSON"), DOCUMENT),
        (&through(DOCUMENT, "toJSON"), &DOCUMENT.replace("a<b&", r"a\u003cb\u0026")),
        (&through(DOCUMENT, "toYAML"), YAML),
        (&through(tables, "toTOML"), TOML),
        (
            &through(r#"{"a":[],"b":{},"c":[1]}"#, "toJSONPretty"),
            "{\n  \"a\": [],\n  \"b\": {},\n  \"c\": [\n    1\n  ]\n}",
        ),
    ]);
}
