//! Each kind of file reads the same however Windows or an editor has saved it.

use std::fmt::Debug;

use jobspec::{Diagnostics, Options, Source, hcl1};
use serde_json::json;

use crate::{evaluate, evaluate_with};

/// `text`, which has LF line ends, in each of the ways. A tab in it is indentation.
fn savings(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect();
    vec![
        ("Notepad's", windows.clone().into()),
        ("PowerShell's", utf16(u16::to_le_bytes)),
        ("big-endian", utf16(u16::to_be_bytes)),
        ("mixed line ends", text.replacen('\n', "\r\n", 2).into()),
        ("converted twice", text.replace('\n', "\r\r\n").into()),
        ("CR alone", text.replace('\n', "\r").into()),
        ("CR, and then an LF", format!("{} \n", text.replace('\n', "\r")).into()),
        ("no last line end", text.trim_end().into()),
        ("blank lines", format!("\n \t\n{text}\n\n  \n").into()),
        ("spaces at line ends", text.replace('\n', " \t\n").replace("kept \t", "kept").into()),
        ("no-break spaces", text.replace('\t', "\u{a0}\u{a0}").into()),
        ("joined to another", format!("\u{feff}// A heading\r\n{windows}").into()),
    ]
}

#[track_caller]
fn assert_reads_alike<T: PartialEq + Debug, E: ToString>(
    texts: &[&str],
    read: impl Fn(Source) -> Result<T, E>,
) {
    let read = |bytes: Vec<u8>| read(Source::new("file", bytes)).map_err(|error| error.to_string());
    for text in texts {
        let clean = read(text.as_bytes().into());
        assert!(clean.is_ok(), "{clean:?}");
        for (way, bytes) in savings(text) {
            assert_eq!(read(bytes), clean, "{way}: {text}");
        }
    }
}

#[test]
fn a_job() {
    let hcl = "# Café\njob j {\n\tmeta {\n\t\ta = <<-EOF\n  é kept\n  EOF\n\t}\n}\n";
    let json = "{\"Job\": {\n\t\"ID\": \"é\",\n\t\"Priority\": 7\n}}\n";
    assert_reads_alike(&[hcl, json], |source| {
        jobspec::parse_job(source, &Options::default()).map(|parsed| parsed.job)
    });
}

#[test]
fn a_jobs_variables() {
    assert_reads_alike(&["# Café\n\ta = \"é\"\n\n", "{\n\t\"a\": \"é\"\n}\n"], |source| {
        let options = Options { var_files: vec![source], ..Options::default() };
        evaluate_with("variable a { default = \"\" }", "var.a", &options)
    });
}

#[test]
fn a_volume() {
    let hcl = "type = \"csi\" # Café\nid = \"v\"\nplugin_id = \"p\"\ncontext {\n\ta = \"é\"\n}\n";
    let json = "{\n\t\"type\": \"host\",\n\t\"name\": \"é\"\n}\n";
    assert_reads_alike(&[hcl, json], |source| jobspec::parse_volume(&source));
}

#[test]
fn storage_profiles() {
    let hcl = "# Café\nprofile fast {\n\tplugin_id = \"p\"\n\tparameters { a = \"é\" }\n}\n";
    let json = "{\"profile_matrix\": {\"raw\": {\n\
        \t\"csi_plugin_type_selector\": {\"plugin_type\": \"p\"},\n\
        \t\"volume_capabilities\": {\"block\": {}, \"access_mode\": {\"mode\": 1}}\n}}}\n";
    assert_reads_alike(&[hcl, json], |source| jobspec::parse_profiles(&source, |_| None));
}

#[test]
fn an_agents_configuration() {
    let hcl = "# Café\nname = <<EOF\né kept\nEOF\nserver {\n\tenabled = true // Alone\n}\n";
    let json = "{\n\t\"server\": {\"enabled\": true}\n}\n";
    assert_reads_alike(&[hcl, json], |source| -> Result<_, Diagnostics> {
        Ok(hcl1::parse(source)?.root.to_json())
    });
}

#[test]
fn a_policy() {
    let hcl = "# Café\nnode {\n\tpolicy = \"deny\"\n}\n";
    assert_reads_alike(&[hcl, "{\n\t\"node\": {\"policy\": \"deny\"}\n}\n"], jobspec::parse_policy);
}

#[test]
fn a_stray_carriage_return_is_text_and_a_decoder_skips_a_byte_order_mark() {
    assert_eq!(evaluate("<<EOF\ntr -d '\r'\nEOF"), Ok(json!("tr -d '\r'\n")));
    let decoded = evaluate(r#"[jsondecode("\ufeff[1]\r\n"), yamldecode("\ufeffa: 1\r\n")]"#);
    assert_eq!(decoded, Ok(json!([[1], { "a": 1 }])));
}
