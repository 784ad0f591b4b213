//! Docker's format for profiles. It is the runtime's, with conditions on each rule.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Architecture;
use crate::manifest::or_default;

const MAX_PROFILE_BYTES: usize = 1 << 20;
const MAX_ARGUMENTS: u8 = 6;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the seccomp profile has more than {MAX_PROFILE_BYTES} bytes")]
    TooLarge,
    #[error("the seccomp profile is invalid: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the seccomp profile has both `architectures` and `archMap`")]
    TwoArchitectureLists,
    #[error("the seccomp profile has a `listenerPath`, which would reach a socket of the host")]
    Listener,
    #[error("the seccomp profile's syscalls[{index}] is invalid: {why}")]
    Rule { index: usize, why: String },
}

/// Keeps the rules that apply to this machine and these capabilities.
pub fn from_docker(profile: &str, capabilities: &[&str]) -> Result<Value, Error> {
    let kernel = version(&rustix::system::uname().release().to_string_lossy()).unwrap_or_default();
    convert(profile, &Setting { capabilities, architecture: Architecture::native(), kernel })
}

struct Setting<'a> {
    capabilities: &'a [&'a str],
    architecture: Architecture,
    kernel: (u32, u32),
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Profile {
    default_action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    default_errno_ret: Option<u16>,
    #[serde(default, deserialize_with = "or_default")]
    architectures: Vec<String>,
    #[serde(default, deserialize_with = "or_default", skip_serializing)]
    arch_map: Vec<Abis>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    flags: Vec<String>,
    #[serde(default, deserialize_with = "or_default", skip_serializing)]
    listener_path: String,
    #[serde(default, deserialize_with = "or_default")]
    syscalls: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Abis {
    architecture: String,
    #[serde(default, deserialize_with = "or_default")]
    sub_architectures: Vec<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    /// The old form of `names`.
    #[serde(default, deserialize_with = "or_default", skip_serializing)]
    name: String,
    #[serde(default, deserialize_with = "or_default")]
    names: Vec<String>,
    action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    errno_ret: Option<u16>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    args: Vec<Argument>,
    #[serde(default, deserialize_with = "or_default", skip_serializing)]
    includes: Conditions,
    #[serde(default, deserialize_with = "or_default", skip_serializing)]
    excludes: Conditions,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Argument {
    #[serde(default)]
    index: u8,
    #[serde(default)]
    value: u64,
    #[serde(default)]
    value_two: u64,
    op: Operator,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Conditions {
    #[serde(default, deserialize_with = "or_default")]
    caps: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    arches: Vec<String>,
    min_kernel: Option<String>,
}

/// `SCMP_ACT_NOTIFY` is left out, since it needs a listener.
#[derive(Deserialize, Serialize)]
enum Action {
    #[serde(rename = "SCMP_ACT_ALLOW")]
    Allow,
    #[serde(rename = "SCMP_ACT_LOG")]
    Log,
    #[serde(rename = "SCMP_ACT_ERRNO")]
    Errno,
    #[serde(rename = "SCMP_ACT_TRACE")]
    Trace,
    #[serde(rename = "SCMP_ACT_TRAP")]
    Trap,
    #[serde(rename = "SCMP_ACT_KILL", alias = "SCMP_ACT_KILL_THREAD")]
    KillThread,
    #[serde(rename = "SCMP_ACT_KILL_PROCESS")]
    KillProcess,
}

impl Action {
    /// With any other an errno means nothing, and a runtime must refuse a bundle that gives one.
    fn takes_errno(&self) -> bool {
        matches!(self, Self::Errno | Self::Trace)
    }
}

#[derive(Deserialize, Serialize)]
enum Operator {
    #[serde(rename = "SCMP_CMP_EQ")]
    Equal,
    #[serde(rename = "SCMP_CMP_NE")]
    NotEqual,
    #[serde(rename = "SCMP_CMP_LT")]
    Less,
    #[serde(rename = "SCMP_CMP_LE")]
    AtMost,
    #[serde(rename = "SCMP_CMP_GT")]
    Greater,
    #[serde(rename = "SCMP_CMP_GE")]
    AtLeast,
    #[serde(rename = "SCMP_CMP_MASKED_EQ")]
    MaskedEqual,
}

fn convert(text: &str, setting: &Setting<'_>) -> Result<Value, Error> {
    if text.len() > MAX_PROFILE_BYTES {
        return Err(Error::TooLarge);
    }
    let mut profile: Profile = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    profile.default_errno_ret.take_if(|_| !profile.default_action.takes_errno());
    if !profile.listener_path.is_empty() {
        return Err(Error::Listener);
    }
    if !profile.architectures.is_empty() && !profile.arch_map.is_empty() {
        return Err(Error::TwoArchitectureLists);
    }
    let native = setting.architecture.abis.first().copied();
    if let Some(abis) = profile.arch_map.iter().find(|abis| Some(&*abis.architecture) == native) {
        profile.architectures.push(abis.architecture.clone());
        profile.architectures.extend_from_slice(&abis.sub_architectures);
    }
    for (index, mut rule) in std::mem::take(&mut profile.syscalls).into_iter().enumerate() {
        let invalid = |why| Error::Rule { index, why };
        rule.normalize().map_err(invalid)?;
        if rule.applies(setting).map_err(invalid)? {
            profile.syscalls.push(rule);
        }
    }
    Ok(serde_json::to_value(profile)?)
}

impl Rule {
    fn normalize(&mut self) -> Result<(), String> {
        if self.name.is_empty() == self.names.is_empty() {
            return Err("it needs either `name` or `names`".into());
        }
        if self.args.iter().any(|argument| argument.index >= MAX_ARGUMENTS) {
            return Err(format!("an argument's index must be below {MAX_ARGUMENTS}"));
        }
        self.errno_ret.take_if(|_| !self.action.takes_errno());
        if self.names.is_empty() {
            self.names.push(std::mem::take(&mut self.name));
        }
        Ok(())
    }

    /// All that it includes must hold, and nothing that it excludes.
    fn applies(&self, setting: &Setting<'_>) -> Result<bool, String> {
        let included = self.includes.outcomes(setting)?.into_iter().all(|holds| holds);
        Ok(included && !self.excludes.outcomes(setting)?.contains(&true))
    }
}

impl Conditions {
    /// Whether each holds. The architectures together are one condition.
    fn outcomes(&self, setting: &Setting<'_>) -> Result<Vec<bool>, String> {
        let is_held = |name: &String| {
            let named = model::capability::named(name);
            named.is_some_and(|named| named.iter().all(|it| setting.capabilities.contains(it)))
        };
        let mut outcomes: Vec<_> = self.caps.iter().map(is_held).collect();
        if !self.arches.is_empty() {
            outcomes.push(self.arches.iter().any(|name| name == setting.architecture.go_name));
        }
        if let Some(text) = self.min_kernel.as_deref().filter(|text| !text.is_empty()) {
            let least = version(text).ok_or_else(|| format!("{text:?} is no kernel version"))?;
            outcomes.push(setting.kernel >= least);
        }
        Ok(outcomes)
    }
}

/// The first two numbers of such as `6.1.0-13-amd64`.
fn version(text: &str) -> Option<(u32, u32)> {
    let (major, rest) = text.split_once('.')?;
    let minor = rest.split(|it: char| !it.is_ascii_digit()).next()?;
    major.parse().ok().zip(minor.parse().ok())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn converted(profile: &Value) -> Result<Value, Error> {
        let architecture = Architecture { go_name: "arm64", abis: &["SCMP_ARCH_AARCH64"] };
        let setting = Setting { capabilities: &["chown", "kill"], architecture, kernel: (5, 10) };
        convert(&profile.to_string(), &setting)
    }

    #[test]
    fn only_the_rules_for_this_machine_and_task_are_kept() {
        let rule = |name, key: &str, conditions| json!({ "name": name, "action": "SCMP_ACT_ALLOW", "args": null, key: conditions });
        let argument =
            json!({ "index": 1, "value": u64::MAX, "valueTwo": 2, "op": "SCMP_CMP_MASKED_EQ" });
        let refusal = json!({ "names": ["a", "b"], "action": "SCMP_ACT_ERRNO", "errnoRet": 1, "args": [argument] });
        let profile = json!({
            "defaultAction": "SCMP_ACT_ERRNO",
            "defaultErrnoRet": 38,
            "archMap": [
                { "architecture": "SCMP_ARCH_X86_64", "subArchitectures": null },
                { "architecture": "SCMP_ARCH_AARCH64", "subArchitectures": ["SCMP_ARCH_ARM"] },
            ],
            "syscalls": [
                refusal,
                rule("kept", "includes", json!({ "caps": ["CAP_KILL"], "arches": ["arm", "arm64"], "minKernel": "5.9" })),
                rule("kept", "excludes", json!({ "caps": ["CAP_BPF"], "arches": ["amd64"], "minKernel": "5.11" })),
                rule("dropped", "includes", json!({ "caps": ["CAP_KILL", "CAP_BPF"] })),
                rule("dropped", "includes", json!({ "arches": ["amd64"] })),
                rule("dropped", "includes", json!({ "minKernel": "6.0" })),
                rule("dropped", "excludes", json!({ "caps": ["CAP_KILL", "CAP_BPF"] })),
            ],
        });
        let kept = json!({ "names": ["kept"], "action": "SCMP_ACT_ALLOW" });
        let expected = json!({
            "defaultAction": "SCMP_ACT_ERRNO",
            "defaultErrnoRet": 38,
            "architectures": ["SCMP_ARCH_AARCH64", "SCMP_ARCH_ARM"],
            "syscalls": [refusal, kept, kept],
        });
        assert_eq!(converted(&profile).unwrap(), expected);
    }

    #[test]
    fn an_errno_is_left_out_where_the_action_takes_none() {
        let rule = json!({ "names": ["a"], "action": "SCMP_ACT_LOG", "errnoRet": 1 });
        let profile =
            json!({ "defaultAction": "SCMP_ACT_ALLOW", "defaultErrnoRet": 1, "syscalls": [rule] });
        let written = from_docker(&format!("\u{feff}{profile}"), &[]).unwrap().to_string();
        assert!(written.contains("SCMP_ACT_LOG") && !written.contains("rrnoRet"), "{written}");
    }

    #[test]
    fn a_profile_that_cannot_be_honoured_is_refused() {
        let with = |key: &str, value| json!({ "defaultAction": "SCMP_ACT_ALLOW", key: value });
        for (profile, cause) in [
            (json!({}), "missing field `defaultAction`"),
            (json!({ "defaultAction": "SCMP_ACT_NOTIFY" }), "unknown variant `SCMP_ACT_NOTIFY`"),
            (with("listenerPath", json!("/agent")), "`listenerPath`"),
            (with("syscalls", json!([{ "action": "SCMP_ACT_LOG" }])), "syscalls[0] is invalid"),
            (with("comment", json!("x".repeat(MAX_PROFILE_BYTES))), "more than 1048576 bytes"),
        ] {
            let error = converted(&profile).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
