//! The Docker client over TCP and TLS, and with servers that are not quite plugins.

use std::fs;
use std::sync::Arc;

use model::controller::Code;
use serde_json::{Value, json};
use testkit::scratch;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use volume::docker::{Client, scan};

use crate::harness::*;

const DRIVER: &str = r#"{"Implements": ["VolumeDriver"]}"#;

/// Gives every request the same answer, and returns its port.
async fn serve(status: u16, body: &str, tls: Option<TlsAcceptor>) -> u16 {
    async fn answer(mut stream: impl AsyncRead + AsyncWrite + Unpin, response: &str) {
        let _ = stream.read(&mut [0; 4096]).await;
        let _ = stream.write_all(response.as_bytes()).await;
        let _ = stream.flush().await;
        let _ = stream.read_to_end(&mut Vec::new()).await;
    }
    let response = format!("HTTP/1.1 {status} \r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            match &tls {
                None => answer(stream, &response).await,
                Some(tls) => {
                    let Ok(stream) = tls.accept(stream).await else { continue };
                    answer(stream, &response).await;
                }
            }
        }
    });
    port
}

fn client_of(spec: Value) -> Client {
    fs::write(scratch().join("remote.json"), spec.to_string()).unwrap();
    Client::new(scan(&[scratch()])["docker.remote"].address.clone().unwrap())
}

#[test]
fn an_answer_that_is_no_reply_is_a_clear_fault() {
    isolated(async {
        let probe = async |status, body: &str| {
            let port = serve(status, body, None).await;
            client_of(json!({ "Addr": format!("tcp://127.0.0.1:{port}") })).probe(node_id()).await
        };
        assert!(probe(200, DRIVER).await.unwrap().is_some());
        assert_fails(
            probe(502, "bad\ngateway").await,
            Code::Unavailable,
            "502 Bad Gateway: bad gateway",
        );
        assert_fails(probe(200, "<html>").await, Code::Internal, "cannot be read");
        assert_fails(probe(200, &" ".repeat(5 << 20)).await, Code::Internal, "longer than");
    });
}

#[test]
fn tls_checks_the_server_unless_told_not_to_and_shows_the_client_certificate() {
    isolated(async {
        let [server, client, _] = ["server", "client", "stranger"].map(|name| {
            let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
            fs::write(scratch().join(name), made.cert.pem()).unwrap();
            fs::write(scratch().join(format!("{name}.key")), made.signing_key.serialize_pem())
                .unwrap();
            made
        });
        let mut roots = RootCertStore::empty();
        roots.add(client.cert.der().clone()).unwrap();
        #[expect(deprecated, reason = "ring only lacks a post-quantum key exchange")]
        let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let key = PrivateKeyDer::Pkcs8(server.signing_key.serialize_der().into());
        let config =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.unwrap().with_client_cert_verifier(verifier.build().unwrap());
        let config = config.with_single_cert(vec![server.cert.der().clone()], key).unwrap();
        let port = serve(200, DRIVER, Some(Arc::new(config).into())).await;

        let probe = async |authority: &str, identity: &str, is_insecure: bool| {
            let tls = json!({
                "CAFile": scratch().join(authority),
                "CertFile": scratch().join(identity),
                "KeyFile": scratch().join(format!("{identity}.key")),
                "InsecureSkipVerify": is_insecure,
            });
            let spec = json!({ "Addr": format!("https://127.0.0.1:{port}"), "TLSConfig": tls });
            client_of(spec).probe(node_id()).await
        };
        assert!(probe("server", "client", false).await.unwrap().is_some());
        assert!(probe("stranger", "client", true).await.unwrap().is_some());
        assert_fails(probe("stranger", "client", false).await, Code::NotSent, "certificate");
        assert_fails(probe("missing", "client", false).await, Code::NotSent, "missing");
        assert!(probe("server", "stranger", false).await.is_err());
    });
}
