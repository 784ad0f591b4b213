//! The Kubernetes project's conformance suite, which is built from source and so is not in CI.

use std::fs;
use std::process::Command;

use testkit::scratch;

use crate::rig::{MIB, Setup, disk, loop_images, names_in, on_kernel};

#[test]
#[ignore = "needs csi-sanity, named by TENTPEG_TEST_CSI_SANITY"]
fn csi_sanity_passes() {
    let Some(program) = testkit::program("csi-sanity") else { return };
    on_kernel(|| {
        let plugin = Setup::new().start();
        for access_type in ["mount", "block"] {
            let work = scratch().join(access_type);
            fs::create_dir(&work).unwrap();
            let output = Command::new(&program)
                .arg(format!("--csi.endpoint=unix://{}", plugin.socket.display()))
                .arg(format!("--csi.mountdir={}/targets", work.display()))
                .arg(format!("--csi.stagingdir={}/staging", work.display()))
                .arg(format!("--csi.testvolumeaccesstype={access_type}"))
                .arg(format!("--csi.testvolumesize={}", 32 * MIB))
                .arg(format!("--csi.testvolumeexpandsize={}", 64 * MIB))
                .arg("--ginkgo.no-color")
                .output()
                .unwrap();
            let report = String::from_utf8_lossy(&output.stdout);
            assert!(output.status.success(), "{report}{}", String::from_utf8_lossy(&output.stderr));
            let summary = report.rsplit_once("\nRan ").unwrap().1;
            println!("{access_type}: ran {summary}");
            assert!(summary.split(' ').next().unwrap().parse::<u32>().unwrap() >= 60);
            assert_eq!((names_in(&disk().join("volumes")), loop_images()), (vec![], vec![]));
        }
    });
}
