//! The helpers, as their manuals describe them.

use super::*;

#[test]
fn consul_templates_helpers_follow_their_manual() {
    assert_renders(&[
        ("{{5 | subtract 2}} {{10 | divide 2}} {{minimum 2 5}} {{multiply 2 2}}", "3 5 2 4"),
        (r#"{{"a?>" | base64Encode}} {{"a?>" | base64URLEncode | base64URLDecode}}"#, "YT8+ a?>"),
        (
            r#"{{slice (sha256Hex "") 0 8}} {{parseUint "7"}} {{parseFloat "1.5"}}"#,
            "e3b0c442 7 1.5",
        ),
        (
            r#"{{regexMatch `^\w+\b{a}\d{2}$` "é"}} {{regexMatch `^[\w.]+\b{a}\d{2}$` "x{a}12"}}"#,
            "false true",
        ),
        (
            r#"{{$l := split "," "a,b"}}{{containsAll $l $l}} {{containsAny (loop 2) $l}} {{containsNone (loop 2) $l}} {{containsNotAll $l (slice $l 1)}}"#,
            "true false true true",
        ),
        (
            r#"{{scratch.Set "a" 1}}{{scratch.SetX "a" 2}}{{scratch.Get "a"}} {{scratch.Key "b"}}"#,
            "1 false",
        ),
        (
            r#"{{scratch.MapSet "m" "x/b" 1}}{{2 | scratch.MapSet "m" "x/a"}}{{scratch.MapSetX "m" "x/a" 3}}{{scratch.MapValues "m"}} {{scratch.Get "m" | explodeMap}}"#,
            "[2 1] map[x:map[a:2 b:1]]",
        ),
        (
            r#"{{timestamp}} {{timestamp "unix"}} {{file "local/word" | len}}"#,
            "2026-12-31T05:59:58Z 1798696798 7",
        ),
        (r#"{{"a: &x {k: 1}\nb: {<<: *x, j: 2}" | parseYAML}}"#, "map[a:map[k:1] b:map[j:2 k:1]]"),
        (r#"{{sprig_dict "<<" 1 | toYAML | parseYAML}}"#, "map[<<:1]"),
    ]);
}

#[test]
fn sockaddr_chooses_among_the_hosts_addresses() {
    assert_renders(&[
        (r#"{{sockaddr "GetPrivateIP"}} {{sockaddr "GetPublicIP"}}"#, "192.168.50.7 192.0.2.1"),
        (r#"{{sockaddr `GetInterfaceIPs "^la"`}}"#, "192.168.50.7 fd00::7"),
        (
            r#"{{sockaddr `GetPrivateInterfaces | include "network" "192.168.50.0/24" | attr "name"`}}"#,
            "lan",
        ),
        (
            r#"{{sockaddr `GetAllInterfaces | exclude "flags" "loopback" | sort "-type,name" | limit 2 | join "address" ","`}}"#,
            "fd00::7,192.0.2.1",
        ),
    ]);
    assert_fails(&[(r#"  {{sockaddr "math"}}"#, "column 5: sockaddr: its function \"math\"")]);
}

#[test]
fn sprigs_functions_follow_their_manual() {
    assert_renders(&[
        (
            r#"{{"" | sprig_default "d"}} {{sprig_coalesce 0 "" 2}} {{false | sprig_ternary 1 2}}"#,
            "d 2 2",
        ),
        (r#"{{sprig_nindent 1 "a"}}{{sprig_repeat 2 "b"}}{{sprig_cat "c" nil 1}}"#, "\n abbc 1"),
        (
            r#"{{sprig_kebabcase "myHTTPServer"}} {{sprig_base "a/b.c/"}} {{sprig_dir "a/b"}} {{sprig_ext "a.b/c.d"}}"#,
            "my-http-server b.c a .d",
        ),
        (
            r#"{{sprig_regexFindAll "[2-8]" "12349" 2}} {{sprig_regexSplit "z+" "pizza" -1}} {{sprig_regexReplaceAllLiteral "a" "ab" "$1"}}"#,
            "[2 3] [pi a] $1b",
        ),
        (
            "{{$l := sprig_list 1 2 2 3}}{{sprig_uniq $l}} {{sprig_without $l 2}} {{sprig_initial $l}} {{sprig_prepend (sprig_rest $l) 0}}",
            "[1 2 3] [1 3] [1 2 2] [0 2 2 3]",
        ),
        (
            "{{sprig_until 3}} {{sprig_untilStep 6 0 -2}} {{sprig_untilStep 0 5 0}} {{sprig_round 1.2345 2}}",
            "[0 1 2] [6 4 2] [] 1.23",
        ),
        (
            r#"{{$d := sprig_dict "a" (sprig_dict "b" 1) "c" 2}}{{sprig_dig "a" "b" 0 $d}} {{sprig_dig "c" "b" 0 $d}} {{sprig_omit $d "a"}} {{sprig_keys (sprig_pick $d "a")}}"#,
            "1 0 map[c:2] [a]",
        ),
    ]);
}
