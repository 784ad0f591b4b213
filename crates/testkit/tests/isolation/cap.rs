//! A test that passes its cap fails.

use std::hint::black_box;

use testkit::Cap;

const CAP: Cap = Cap { memory_mib: 32, cpu_seconds: 1 };

#[test]
#[should_panic = "SIGABRT"]
fn too_much_memory_fails_a_test() {
    CAP.run(|| drop(black_box(vec![0_u8; 64 << 20])));
}

#[test]
#[should_panic = "SIGXCPU"]
fn too_much_time_fails_a_test() {
    CAP.run(|| while black_box(true) {});
}
