//! Device rules as the BPF program that cgroup v2 asks about each use of a device.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;

use super::{DeviceKind, DeviceRule};

// From `linux/bpf.h`.
const PROG_LOAD: i32 = 5;
const PROG_ATTACH: i32 = 8;
const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
const ATTACH_TYPE_CGROUP_DEVICE: u32 = 6;
/// A nested cgroup may add a program of its own, and then both must agree.
const ALLOW_MULTI: u32 = 2;

const LOAD_WORD: u8 = 0x61;
const SET: u8 = 0xb7;
const AND: u8 = 0x57;
const SHIFT_RIGHT: u8 = 0x77;
const SKIP_UNLESS_EQUAL: u8 = 0x56;
const EXIT: u8 = 0x95;

// Registers. The kernel gives the first two their meaning.
const VERDICT: u8 = 0;
const REQUEST: u8 = 1;
const KIND: u8 = 2;
/// The uses that were asked for, less those that a rule has allowed.
const USES: u8 = 3;
const MAJOR: u8 = 4;
const MINOR: u8 = 5;

#[repr(C)]
struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    value: u32,
}

impl Instruction {
    const fn new(code: u8, target: u8, source: u8, offset: i16, value: u32) -> Self {
        let (low, high) =
            if cfg!(target_endian = "little") { (target, source) } else { (source, target) };
        Self { code, registers: high << 4 | low, offset, value }
    }

    const fn compute(code: u8, target: u8, value: u32) -> Self {
        Self::new(code, target, 0, 0, value)
    }

    const fn load(target: u8, offset: i16) -> Self {
        Self::new(LOAD_WORD, target, REQUEST, offset, 0)
    }

    const fn skip_unless(register: u8, value: u32, count: i16) -> Self {
        Self::new(SKIP_UNLESS_EQUAL, register, 0, count, value)
    }
}

/// A request is three words: the uses above the kind, the major number and the minor.
fn compile(rules: &[DeviceRule]) -> Vec<Instruction> {
    let mut program = vec![
        Instruction::load(KIND, 0),
        Instruction::compute(AND, KIND, 0xffff),
        Instruction::load(USES, 0),
        Instruction::compute(SHIFT_RIGHT, USES, 16),
        Instruction::load(MAJOR, 4),
        Instruction::load(MINOR, 8),
    ];
    for rule in rules {
        let kind = if rule.kind == DeviceKind::Block { 1 } else { 2 };
        let tests = [(KIND, Some(kind)), (MAJOR, rule.major), (MINOR, rule.minor)];
        let tests: Vec<_> = tests.iter().filter_map(|&(it, value)| Some((it, value?))).collect();
        for (&(register, value), rest) in tests.iter().zip((1..=tests.len() as i16).rev()) {
            program.push(Instruction::skip_unless(register, value, rest));
        }
        let allowed =
            u32::from(rule.mknod) | u32::from(rule.read) << 1 | u32::from(rule.write) << 2;
        program.push(Instruction::compute(AND, USES, !allowed));
    }
    program.extend([
        Instruction::compute(SET, VERDICT, 0),
        Instruction::skip_unless(USES, 0, 1),
        Instruction::compute(SET, VERDICT, 1),
        Instruction::compute(EXIT, 0, 0),
    ]);
    program
}

/// The start of `bpf_attr`, for [`PROG_LOAD`].
#[repr(C)]
struct Load {
    program_type: u32,
    count: u32,
    instructions: u64,
    license: u64,
}

/// The program lasts as long as the cgroup.
pub(super) fn attach(cgroup: &Path, rules: &[DeviceRule]) -> io::Result<()> {
    let (cgroup, instructions) = (File::open(cgroup)?, compile(rules));
    let load = Load {
        program_type: PROG_TYPE_CGROUP_DEVICE,
        count: instructions.len() as u32,
        instructions: instructions.as_ptr().expose_provenance() as u64,
        license: c"Apache-2.0".as_ptr().expose_provenance() as u64,
    };
    // SAFETY: both addresses outlive the call, which returns a descriptor that nothing else owns.
    let program = unsafe { OwnedFd::from_raw_fd(bpf(PROG_LOAD, &load)?) };
    let [target, program] = [cgroup.as_raw_fd(), program.as_raw_fd()].map(RawFd::cast_unsigned);
    // SAFETY: these attributes hold no address.
    unsafe { bpf(PROG_ATTACH, &[target, program, ATTACH_TYPE_CGROUP_DEVICE, ALLOW_MULTI]) }
        .map(drop)
}

/// # Safety
///
/// Any address in `attributes` must be valid for what `command` does with it.
unsafe fn bpf<T>(command: i32, attributes: &T) -> io::Result<RawFd> {
    // SAFETY: the kernel reads `attributes`, and takes what is past their size as zero.
    match unsafe { libc::syscall(libc::SYS_bpf, command, attributes as *const T, size_of::<T>()) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as RawFd),
    }
}
