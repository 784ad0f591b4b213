//! Expressions and functions.

use std::fs;

use jobspec::Options;
use rsa::pkcs1::{EncodeRsaPrivateKey, LineEnding};
use rsa::{BoxedUint, PrivateKey};
use serde_json::{Value, json};

use crate::{assert_fails, evaluate, evaluate_with};

fn check_cases(cases: &str) {
    let mut expression = String::new();
    for line in cases.lines().filter(|line| !line.starts_with("# ")) {
        if let Some(expected) = line.strip_prefix("=> ") {
            let expected =
                serde_json::from_str::<Value>(expected).map_err(|error| error.to_string());
            assert_eq!(evaluate(expression.trim()), expected, "{expression}");
        } else if let Some(part) = line.strip_prefix("!> ") {
            assert_fails(evaluate(expression.trim()), part);
        } else {
            expression.extend([line, "\n"]);
            continue;
        }
        expression.clear();
    }
    assert_eq!(expression, "", "the last case has no answer");
}

#[test]
fn expressions_evaluate_as_in_nomad() {
    check_cases(include_str!("cases/expressions.txt"));
}

#[test]
fn functions_answer_as_in_nomad() {
    check_cases(include_str!("cases/functions.txt"));
}

#[test]
fn what_only_nomads_manual_allows_works_too() {
    let results = evaluate("[reverse([1, 2]), length({ a = 1 }), index({ a = 2 }, \"a\")]");
    assert_eq!(results, Ok(json!([[2, 1], 1, 2])));
}

#[test]
fn bcrypt_makes_a_hash_that_verifies_with_a_new_salt_each_time() {
    let hashes = evaluate(r#"[bcrypt("word", 4), bcrypt("word", 4)]"#).unwrap();
    assert_ne!(hashes[0], hashes[1]);
    assert!(bcrypt::verify("word", hashes[0].as_str().unwrap()).unwrap());
}

#[test]
fn rsadecrypt_recovers_the_text() {
    // "secret", encrypted to the key whose primes are 2^512 - 569 and 3 * 2^510 + 761.
    const CIPHERTEXT: &str = "Z0TacfGBRW++2xJvlV2u4GXViVGxGFiolDn0Ocg6G/Lq/R0BuIeuxP4l2Jx6\
        IVcY66noWgSmpxq2fE9FnwTLpeu+EjVUAjkRdjF+qn7/TlYYT0MFJnq9sjY/\
        qcLQwikO/kk4c4wYJMQolIK2w+1V/rbajarLT/7sD17EseDrhvc=";
    let number = |value: u64| BoxedUint::from_be_slice(&value.to_be_bytes(), 512).unwrap();
    let (p, q) = (BoxedUint::max(512) - number(568), (number(3) << 510) + number(761));
    let key = PrivateKey::from_p_q(p, q, BoxedUint::from(65537_u64)).unwrap();
    let pem = key.to_pkcs1_pem(LineEnding::LF).unwrap();
    let decrypt = |text: &str| evaluate(&format!("rsadecrypt({text:?}, {:?})", *pem));
    assert_eq!(decrypt(CIPHERTEXT), Ok(json!("secret")));
    assert_fails(decrypt("AAAA"), "does not decrypt");
}

#[test]
fn file_functions_read_from_the_base_directory() {
    let base = tempfile::tempdir().unwrap();
    fs::create_dir_all(base.path().join("conf/deep")).unwrap();
    fs::write(base.path().join("conf/a.txt"), "a\r\n").unwrap();
    fs::write(base.path().join("conf/deep/b.txt"), [0xFF]).unwrap();
    let options = Options { base_dir: Some(base.path().into()), ..Options::default() };
    let read = |expression| evaluate_with("", expression, &options);

    assert_eq!(read(r#"file("conf/a.txt")"#), Ok(json!("a\r\n")));
    assert_eq!(read(r#"filebase64("conf/deep/b.txt")"#), Ok(json!("/w==")));
    assert_eq!(read(r#"[fileexists("conf/a.txt"), fileexists("z")]"#), Ok(json!([true, false])));
    assert_eq!(read(r#"abspath("conf/../z")"#), Ok(json!(base.path().join("z"))));
    assert_eq!(read(r#"fileset("conf", "*")"#), Ok(json!(["a.txt"])));
    assert_eq!(read(r#"fileset("conf", "{a,deep/b}.t?t")"#), Ok(json!(["a.txt", "deep/b.txt"])));
    assert_eq!(read(r#"fileset(".", "conf/**/b.*")"#), Ok(json!(["conf/deep/b.txt"])));
    assert_fails(read(r#"file("z")"#), "there is no file");
    assert_fails(read(r#"file("conf")"#), "not a regular file");
    assert_fails(read(r#"file("conf/deep/b.txt")"#), "filebase64");
}

#[test]
fn with_no_base_directory_nothing_of_the_host_shows() {
    for function in ["file", "filebase64", "fileexists", "abspath", "pathexpand"] {
        assert_fails(evaluate(&format!(r#"{function}("Cargo.toml")"#)), "out of reach");
    }
    assert_fails(evaluate(r#"fileset(".", "*")"#), "out of reach");
}
