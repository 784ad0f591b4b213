//! Generates the gRPC stubs. The messages are Rust types in `src/wire.rs`, so no protoc is needed.

use tonic_build::manual::{Builder, Method, MethodBuilder, Service};

/// A change that an older peer would misread needs a new one.
const VERSION: u32 = 1;

fn main() {
    let service = Service::builder()
        .package(format!("tentpeg.v{VERSION}"))
        .name("Cluster")
        .method(method("Session", "FromNode", "Order").client_streaming().build())
        .method(method("Answer", "Answer", "Question").client_streaming().build())
        .method(method("Ask", "Question", "Answer").client_streaming().build())
        .method(method("Inquire", "Interest", "Findings").client_streaming().build())
        .method(method("Forward", "ApiRequest", "ApiResponse").build())
        .build();
    Builder::new().build_transport(false).compile(&[service]);
    println!("cargo::rerun-if-changed=build.rs");
}

fn method(name: &str, input: &str, output: &str) -> MethodBuilder {
    Method::builder()
        .name(name.to_lowercase())
        .route_name(name)
        .input_type(format!("crate::wire::{input}"))
        .output_type(format!("crate::wire::{output}"))
        .codec_path("crate::codec::Json")
        .server_streaming()
}
