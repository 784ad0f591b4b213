//! Which images this machine can run.

use std::fmt::{self, Display};

use serde::Deserialize;

use crate::error::quoted;

const LINUX: &str = "linux";

/// The kernel's `AT_HWCAP` and `AT_HWCAP2`, whose bits each architecture defines.
type Features = (usize, usize);

/// Each variant, with the features that it adds to the one before.
const ARM64_LEVELS: &[(&str, Features)] = &[
    ("8.1", (1 << 7 | 1 << 8 | 1 << 12, 0)), // crc32, atomics, asimdrdm
    ("8.2", (1 << 16, 0)),                   // dcpop
    ("8.3", (1 << 13 | 1 << 14 | 1 << 15, 0)), // jscvt, fcma, lrcpc
    ("8.4", (1 << 24 | 1 << 25 | 1 << 26 | 1 << 27, 0)), // dit, uscat, ilrcpc, flagm
    ("8.5", (1 << 29, 1 | 1 << 7 | 1 << 8)), // sb; dcpodp, flagm2, frint
    ("9", (0, 1 << 1)),                      // sve2
];
/// By `arch_3_00` and `arch_3_1`.
const POWER_LEVELS: &[(&str, Features)] = &[("power9", (0, 1 << 23)), ("power10", (0, 1 << 18))];

/// As an index or an image's configuration states it. What is not stated is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

impl Platform {
    /// Its architecture and variant, each in one spelling.
    fn processor(&self) -> (&str, &str) {
        let variant = self.variant.as_deref().unwrap_or_default();
        match (self.architecture.as_str(), variant.trim_start_matches('v')) {
            ("amd64" | "x86_64", "" | "1") => ("amd64", ""),
            ("arm64" | "aarch64", "" | "8" | "8.0") => ("arm64", ""),
            ("arm64" | "aarch64", "9" | "9.0") => ("arm64", "9"),
            ("aarch64", level) => ("arm64", level),
            ("arm", "") => ("arm", "7"),
            (architecture @ "ppc64le", "power8") | (architecture @ "riscv64", "rva20u64") => {
                (architecture, "")
            }
            other => other,
        }
    }
}

impl Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [&self.os, &self.architecture].into_iter().chain(&self.variant);
        let parts = Vec::from_iter(parts.filter(|part| !part.is_empty()).map(String::as_str));
        f.write_str(&quoted(&parts.join("/")))
    }
}

/// Architectures with their variants, the best first.
#[derive(Debug, Clone)]
pub(crate) struct Machine(Vec<(&'static str, &'static str)>);

impl Machine {
    pub fn this() -> Self {
        Self::of(std::env::consts::ARCH, rustix::param::linux_hwcap())
    }

    fn of(rust_architecture: &'static str, features: Features) -> Self {
        // The baseline comes first, so that every node of a cluster runs the same build.
        let levels = |architecture, higher: Vec<&'static str>| -> Vec<_> {
            [""].into_iter().chain(higher).map(|level| (architecture, level)).collect()
        };
        Self(match rust_architecture {
            "x86_64" => [levels("amd64", x86_levels().into()), vec![("386", "")]].concat(),
            "aarch64" => levels("arm64", reached(ARM64_LEVELS, features)),
            "arm" => vec![("arm", "7"), ("arm", "6"), ("arm", "5")],
            "x86" => vec![("386", "")],
            "powerpc64" if cfg!(target_endian = "little") => {
                levels("ppc64le", reached(POWER_LEVELS, features))
            }
            "loongarch64" => vec![("loong64", "")],
            other => vec![(other, "")],
        })
    }

    pub fn architecture(&self) -> &'static str {
        self.0.first().map_or("", |(architecture, _)| architecture)
    }

    /// Lower is better. `None` cannot run here.
    pub fn rank(&self, platform: &Platform) -> Option<usize> {
        let processor = platform.processor();
        self.0.iter().position(|own| *own == processor).filter(|_| platform.os == LINUX)
    }

    /// For an image that has no alternative, which gets the benefit of any doubt.
    pub fn may_run(&self, platform: &Platform) -> bool {
        let (architecture, _) = platform.processor();
        matches!(platform.os.as_str(), "" | LINUX)
            && (architecture.is_empty() || self.0.iter().any(|(own, _)| *own == architecture))
    }
}

impl Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{LINUX}/{}", self.architecture())
    }
}

fn reached(levels: &[(&'static str, Features)], has: Features) -> Vec<&'static str> {
    let levels = levels.iter().take_while(|(_, adds)| (has.0 & adds.0, has.1 & adds.1) == *adds);
    levels.map(|(name, _)| *name).collect()
}

/// Those above the baseline that this processor has, by the features that tell them apart.
fn x86_levels() -> &'static [&'static str] {
    #[cfg(target_arch = "x86_64")]
    {
        use std::is_x86_feature_detected as has;
        let levels = [
            has!("sse4.2") && has!("popcnt") && has!("cmpxchg16b"),
            has!("avx2") && has!("bmi2") && has!("fma"),
            has!("avx512bw") && has!("avx512dq") && has!("avx512vl"),
        ];
        &["2", "3", "4"][..levels.iter().take_while(|has| **has).count()]
    }
    #[cfg(not(target_arch = "x86_64"))]
    &[]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn platform(text: &str) -> Platform {
        let mut parts = text.split('/').map(str::to_owned);
        let (os, architecture) = (parts.next().unwrap(), parts.next().unwrap());
        Platform { os, architecture, variant: parts.next() }
    }

    #[test]
    fn a_machine_takes_the_best_variant_that_it_can_run() {
        for (machine, offered, best) in [
            ("x86_64", "linux/386 linux/amd64/v2 windows/amd64 linux/amd64", Some("linux/amd64")),
            ("x86_64", "unknown/unknown linux/386", Some("linux/386")),
            ("x86_64", "windows/amd64 linux/arm64 linux/amd64/v9", None),
            ("aarch64", "linux/arm/v7 linux/arm64/v9 linux/arm64/v8", Some("linux/arm64/v8")),
            ("arm", "linux/arm/v5 linux/arm/v8 linux/arm/v6", Some("linux/arm/v6")),
            (
                "riscv64",
                "linux/riscv64/rva23u64 linux/riscv64/rva20u64",
                Some("linux/riscv64/rva20u64"),
            ),
            ("ppc64le", "linux/ppc64le/power10 linux/ppc64le/power8", Some("linux/ppc64le/power8")),
        ] {
            let machine = Machine::of(machine, (0, 0));
            let ranked =
                offered.split(' ').filter_map(|it| Some((machine.rank(&platform(it))?, it)));
            assert_eq!(ranked.min().map(|(_, it)| it), best, "{offered}");
        }
    }

    #[test]
    fn a_higher_level_is_taken_only_by_a_processor_that_has_it() {
        // A Neoverse N1, which is of version 8.2.
        let machine = Machine::of("aarch64", (0x1011_9fff, 0));
        let rank = |variant| machine.rank(&platform(&format!("linux/arm64/{variant}")));
        let ranks = ["v8", "v8.1", "v8.2", "v8.3", "v9"].map(rank);
        assert_eq!(ranks, [Some(0), Some(1), Some(2), None, None]);
        assert_eq!(reached(POWER_LEVELS, (0, 0x8080_0000)), ["power9"]);
    }
}
