//! The `tls` and `limits` blocks.

use std::path;

use jobspec::Diagnostics;
use jobspec::hcl1::Body;
use transport::{Limits, PerClient};

use super::reading::{NO_MEANING, Unhonoured, merge, parsed, set};

pub(super) fn read(
    file: &mut Body,
    settings: &mut transport::Settings,
    unhonoured: &mut Unhonoured,
) -> Result<(), Diagnostics> {
    let Some(mut body) = file.block("tls")? else { return Ok(()) };
    merge(&mut settings.http, body.bool("http")?);
    merge(&mut settings.rpc, body.bool("rpc")?);
    merge(&mut settings.verify_https_client, body.bool("verify_https_client")?);
    for (key, path) in [
        ("ca_file", &mut settings.ca_file),
        ("cert_file", &mut settings.cert_file),
        ("key_file", &mut settings.key_file),
    ] {
        set(path, parsed(&mut body, key, |text| path::absolute(text))?);
    }
    set(&mut settings.only_tls13, parsed(&mut body, "tls_min_version", is_tls13)?);

    let key = "verify_server_hostname";
    if body.bool(key)? == Some(false) {
        let reason = "a server's name is always verified, or any node could pose as one";
        unhonoured.ignore_path(body.path_of(key), reason);
    }
    let suites = "Tentpeg has only ECDHE with AES-GCM or ChaCha20-Poly1305";
    unhonoured.ignore(&mut body, &["tls_cipher_suites"], suites);
    unhonoured.ignore(&mut body, &["tls_prefer_server_cipher_suites"], NO_MEANING);
    let mixed = "a port takes TLS or plain text, never both; tasks run on while agents restart";
    unhonoured.refuse(&mut body, &["rpc_upgrade_mode"], mixed);
    body.finish()
}

/// Nothing older than 1.2 is spoken, whatever is allowed.
fn is_tls13(version: &str) -> Result<bool, String> {
    match version {
        "tls10" | "tls11" | "tls12" => Ok(false),
        "tls13" => Ok(true),
        _ => Err(format!("{version:?} is not tls12 or tls13")),
    }
}

/// In this block, 0 lifts a limit.
pub(super) fn read_limits(
    file: &mut Body,
    http: &mut Limits,
    rpc: &mut Limits,
) -> Result<(), Diagnostics> {
    let Some(mut body) = file.block("limits")? else { return Ok(()) };
    for (limits, timeout_key, count_key) in [
        (http, "https_handshake_timeout", "http_max_conns_per_client"),
        (rpc, "rpc_handshake_timeout", "rpc_max_conns_per_client"),
    ] {
        if let Some(timeout) = body.duration(timeout_key)? {
            limits.handshake_timeout = (!timeout.is_zero()).then_some(timeout);
        }
        match body.integer(count_key)? {
            Some(0) => limits.per_client = PerClient::Unlimited,
            Some(most) => limits.per_client = PerClient::AtMost(most),
            None => {}
        }
    }
    body.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::config::tests::{BOTH, load};

    #[test]
    fn a_later_file_adds_to_tls_and_can_lift_a_limit() {
        let first = r#"tls { http = true, key_file = "/a" }
            limits { http_max_conns_per_client = 5, https_handshake_timeout = "1s" }"#;
        let second = r#"tls { http = false, tls_min_version = "tls13" }
            limits { https_handshake_timeout = "0" }"#;
        let config = load(&[BOTH, first, second], &[]).unwrap();
        let (tls, limits) = (config.tls, config.http.limits);
        assert!(tls.http && !tls.rpc && tls.only_tls13 && config.node.unwrap().serves_https);
        assert_eq!(tls.key_file, Some("/a".into()));
        assert_eq!((limits.per_client, limits.handshake_timeout), (PerClient::AtMost(5), None));
    }

    #[test]
    fn a_mistake_is_refused() {
        for (text, expected) in [
            ("tls { rcp = true }", "rcp"),
            (r#"tls { tls_min_version = "1.3" }"#, "is not tls12 or tls13"),
            ("limits { rpc_max_conns_per_client = -1 }", "rpc_max_conns_per_client"),
        ] {
            let error = load(&[BOTH, text], &[]).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn an_exposed_port_needs_both_acls_and_tls_of_its_own() {
        let (exposed, acl) = (r#"bind_addr = "0.0.0.0""#, "acl { enabled = true }");
        let (http, rpc) = ("tls { http = true }", "tls { rpc = true }");
        let refusal = |texts: &[&str]| load(&[&[BOTH, exposed], texts].concat(), &[]).err();
        assert!(refusal(&[http, rpc]).unwrap().contains("without acl.enabled,"));
        assert!(refusal(&[acl, http]).unwrap().contains("without tls.rpc,"));
        assert!(refusal(&[acl, rpc]).unwrap().contains("without tls.http,"));
        assert_eq!(refusal(&[acl, http, rpc]), None);
    }
}
