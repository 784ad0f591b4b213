//! Generates the gRPC stubs. The messages are Rust types in `src/csi/wire`, so no protoc is needed.

use tonic_build::manual::{Builder, Method, Service};

const IDENTITY: &[&str] = &["GetPluginInfo", "GetPluginCapabilities", "Probe"];
const CONTROLLER: &[&str] = &[
    "CreateVolume",
    "DeleteVolume",
    "ControllerPublishVolume",
    "ControllerUnpublishVolume",
    "ValidateVolumeCapabilities",
    "ListVolumes",
    "GetCapacity",
    "ControllerGetCapabilities",
    "CreateSnapshot",
    "DeleteSnapshot",
    "ListSnapshots",
    "ControllerExpandVolume",
];
const NODE: &[&str] = &[
    "NodeStageVolume",
    "NodeUnstageVolume",
    "NodePublishVolume",
    "NodeUnpublishVolume",
    "NodeGetVolumeStats",
    "NodeExpandVolume",
    "NodeGetCapabilities",
    "NodeGetInfo",
];

fn main() {
    let services =
        [service("Identity", IDENTITY), service("Controller", CONTROLLER), service("Node", NODE)];
    Builder::new().build_transport(false).compile(&services);
    println!("cargo::rerun-if-changed=build.rs");
}

fn service(name: &str, methods: &[&str]) -> Service {
    let empty = Service::builder().package("csi.v1").name(name);
    methods.iter().fold(empty, |service, name| service.method(method(name))).build()
}

fn method(name: &str) -> Method {
    let mut snake_case = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && !snake_case.is_empty() {
            snake_case.push('_');
        }
        snake_case.push(letter.to_ascii_lowercase());
    }
    Method::builder()
        .name(snake_case)
        .route_name(name)
        .input_type(format!("crate::csi::wire::{name}Request"))
        .output_type(format!("crate::csi::wire::{name}Response"))
        .codec_path("tonic_prost::ProstCodec")
        .build()
}
