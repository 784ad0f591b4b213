//! The words of a policy, and what each implies.

use serde::{Deserialize, Serialize};

/// One thing that a rule may allow.
pub trait Capability: Copy + Ord + 'static {
    /// A rule that has this allows nothing.
    const DENY: Self;
    const ALL: &'static [Self];
    /// The values of a rule's `policy`, and what each is short for.
    const SHORTHANDS: &'static [(&'static str, &'static [Self])];

    /// As a policy spells it.
    fn name(self) -> &'static str;

    /// What comes with it, directly.
    fn implies(self) -> &'static [Self];
}

macro_rules! capabilities {
    (
        $(#[$doc:meta])*
        $name:ident { $($variant:ident = $word:literal,)* }
        shorthands { $($short:literal => [$($long:ident),* $(,)?],)* }
        implies { $($from:ident => [$($to:ident),*],)* }
    ) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum $name {
            #[serde(rename = "deny")]
            Deny,
            $(#[serde(rename = $word)] $variant,)*
        }

        impl Capability for $name {
            const DENY: Self = Self::Deny;
            const ALL: &'static [Self] = &[Self::Deny, $(Self::$variant),*];
            const SHORTHANDS: &'static [(&'static str, &'static [Self])] =
                &[$(($short, &[$(Self::$long),*])),*];

            fn name(self) -> &'static str {
                match self {
                    Self::Deny => "deny",
                    $(Self::$variant => $word,)*
                }
            }

            fn implies(self) -> &'static [Self] {
                match self {
                    $(Self::$from => &[$(Self::$to),*],)*
                    _ => &[],
                }
            }
        }
    };
}

capabilities! {
    NamespaceCapability {
        ListJobs = "list-jobs",
        ParseJob = "parse-job",
        ReadJob = "read-job",
        SubmitJob = "submit-job",
        DispatchJob = "dispatch-job",
        ReadLogs = "read-logs",
        ReadFs = "read-fs",
        AllocExec = "alloc-exec",
        AllocNodeExec = "alloc-node-exec",
        AllocLifecycle = "alloc-lifecycle",
        CsiRegisterPlugin = "csi-register-plugin",
        CsiWriteVolume = "csi-write-volume",
        CsiReadVolume = "csi-read-volume",
        CsiListVolume = "csi-list-volume",
        CsiMountVolume = "csi-mount-volume",
        HostVolumeCreate = "host-volume-create",
        HostVolumeDelete = "host-volume-delete",
        HostVolumeRead = "host-volume-read",
        HostVolumeRegister = "host-volume-register",
        HostVolumeWrite = "host-volume-write",
        ListScalingPolicies = "list-scaling-policies",
        ReadScalingPolicy = "read-scaling-policy",
        ReadJobScaling = "read-job-scaling",
        ScaleJob = "scale-job",
        SentinelOverride = "sentinel-override",
        SubmitRecommendation = "submit-recommendation",
    }
    shorthands {
        "deny" => [Deny],
        "read" => [
            ListJobs, ParseJob, ReadJob, CsiListVolume, CsiReadVolume, HostVolumeRead,
            ListScalingPolicies, ReadScalingPolicy, ReadJobScaling,
        ],
        "write" => [
            ListJobs, ParseJob, ReadJob, SubmitJob, DispatchJob, ReadLogs, ReadFs, AllocExec,
            AllocLifecycle, CsiWriteVolume, CsiMountVolume, HostVolumeWrite, ListScalingPolicies,
            ReadScalingPolicy, ReadJobScaling, ScaleJob, SubmitRecommendation,
        ],
        "scale" => [
            ListScalingPolicies, ReadScalingPolicy, ReadJobScaling, ScaleJob, ReadJob,
            SubmitRecommendation,
        ],
    }
    implies {
        ListJobs => [CsiListVolume],
        ReadJob => [CsiReadVolume],
        ReadFs => [ReadLogs],
        CsiWriteVolume => [CsiReadVolume],
        CsiMountVolume => [CsiReadVolume],
        CsiReadVolume => [CsiListVolume],
        HostVolumeCreate => [HostVolumeRead],
        HostVolumeRegister => [HostVolumeCreate],
        HostVolumeWrite => [HostVolumeRegister, HostVolumeDelete],
    }
}

capabilities! {
    /// On a node pool.
    PoolCapability {
        Read = "read",
        Write = "write",
        Delete = "delete",
    }
    shorthands {
        "deny" => [Deny],
        "read" => [Read],
        "write" => [Read, Write, Delete],
    }
    implies {}
}

capabilities! {
    /// On a host volume.
    MountCapability {
        ReadOnly = "mount-readonly",
        ReadWrite = "mount-readwrite",
    }
    shorthands {
        "deny" => [Deny],
        "read" => [ReadOnly],
        "write" => [ReadWrite],
    }
    implies {
        ReadWrite => [ReadOnly],
    }
}

capabilities! {
    /// On a path of variables.
    VariableCapability {
        List = "list",
        Read = "read",
        Write = "write",
        Destroy = "destroy",
    }
    shorthands {}
    implies {
        Read => [List],
        Write => [List],
    }
}

/// The `policy` of a rule that has no label. Of two, the greater holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Only for plugins.
    List,
    Read,
    Write,
    Deny,
}

impl Level {
    pub const fn name(self) -> &'static str {
        match self {
            Self::List => "list",
            Self::Read => "read",
            Self::Write => "write",
            Self::Deny => "deny",
        }
    }
}
