//! What a container runs, from what its image and its job each say.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use model::{CapabilityChanges, Container, Signal, capability};

use crate::ImageConfig;

pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// It is empty if neither names a program. An entrypoint of the job's does not get the image's
/// command, which was meant for another program.
pub fn command_line(image: &ImageConfig, job: &Container) -> Vec<String> {
    let command = job.command.iter().filter(|command| !command.is_empty());
    let mut command: Vec<_> = command.chain(&job.args).collect();
    if command.is_empty() && job.entrypoint.as_ref().is_none_or(Vec::is_empty) {
        command.extend(&image.command);
    }
    let entrypoint = match job.entrypoint.as_deref().unwrap_or(&image.entrypoint) {
        [only] if only.is_empty() => &[],
        entrypoint => entrypoint,
    };
    entrypoint.iter().chain(command).cloned().collect()
}

/// `NAME=VALUE` for each variable. Of those with one name, the last wins.
pub fn environment<'a>(variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let mut merged = BTreeMap::from([("PATH", DEFAULT_PATH)]);
    merged.extend(variables);
    merged.into_iter().map(|(name, value)| format!("{name}={value}")).collect()
}

/// Less any entry that no program could be given.
pub fn image_variables(image: &ImageConfig) -> impl Iterator<Item = (&str, &str)> {
    let entries = image.env.iter().filter(|entry| !entry.contains('\0'));
    entries.filter_map(|entry| entry.split_once('=')).filter(|(name, _)| !name.is_empty())
}

pub fn working_directory(image: &ImageConfig, job: &Container) -> PathBuf {
    let chosen =
        [&job.work_dir, &image.working_dir].into_iter().flatten().find(|it| !it.is_empty());
    Path::new("/").join(chosen.map_or("", String::as_str))
}

/// An image gives a name or a number. SIGTERM stands in for one that Tentpeg cannot send.
pub fn stop_signal(image: &ImageConfig) -> Signal {
    let text = image.stop_signal.as_deref().unwrap_or_default();
    let has_number = |signal: &Signal| text.parse() == Ok(linux::kernel_signal(*signal).as_raw());
    let numbered = || Signal::ALL.iter().copied().find(has_number);
    text.parse().ok().or_else(numbered).unwrap_or(Signal::Term)
}

/// The default capabilities that are `allowed`, with a job's changes. A capability that is named
/// wins over `all`, and one that is added wins over one that is dropped. The caller judges whether
/// the additions are allowed.
pub fn capabilities(changes: &CapabilityChanges, allowed: &[&str]) -> Vec<&'static str> {
    let named = |names: &[String], is_wanted: fn(usize) -> bool| {
        let sets = names.iter().filter_map(|name| capability::named(name));
        sets.filter(|set| is_wanted(set.len())).flatten().copied().collect::<BTreeSet<_>>()
    };
    let mut held: BTreeSet<_> = capability::DEFAULT.into();
    held.retain(|name| allowed.contains(name));
    let is_all: fn(usize) -> bool = |count| count > 1;
    for is_wanted in [is_all, |count| count == 1] {
        held = &(&held - &named(&changes.drop, is_wanted)) | &named(&changes.add, is_wanted);
    }
    held.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split_whitespace().map(|word| word.replace("''", "")).collect()
    }

    #[test]
    fn a_job_replaces_the_entrypoint_and_the_command_as_in_docker() {
        let image =
            ImageConfig { entrypoint: words("entry"), command: words("cmd"), ..Default::default() };
        for (entrypoint, command, args, expected) in [
            (None, None, "", "entry cmd"),
            (None, Some(""), "", "entry cmd"),
            (None, None, "a b", "entry a b"),
            (None, Some("run"), "a", "entry run a"),
            (Some("own"), None, "", "own"),
            (Some("own"), Some("run"), "", "own run"),
            (Some(""), None, "", "cmd"),
            (Some("''"), None, "", ""),
            (Some("''"), Some("run"), "", "run"),
        ] {
            let job = Container {
                entrypoint: entrypoint.map(words),
                command: command.map(str::to_owned),
                args: words(args),
                ..Container::default()
            };
            assert_eq!(command_line(&image, &job), words(expected), "{job:?}");
        }
    }

    #[test]
    fn later_variables_win_and_an_images_unusable_ones_are_left_out() {
        let image = ImageConfig { env: words("A=1 B=x=y BARE =z N=\0"), ..Default::default() };
        let merged = environment(image_variables(&image).chain([("A", "2")]));
        assert_eq!(merged, words(&format!("A=2 B=x=y PATH={DEFAULT_PATH}")));
    }

    #[test]
    fn a_stop_signal_is_a_name_or_a_number() {
        for (text, expected) in [
            (Some("SIGQUIT"), Signal::Quit),
            (Some("2"), Signal::Int),
            (Some("SIGRTMIN+3"), Signal::Term),
            (None, Signal::Term),
        ] {
            let image = ImageConfig { stop_signal: text.map(str::to_owned), ..Default::default() };
            assert_eq!(stop_signal(&image), expected);
        }
    }

    #[test]
    fn a_named_capability_wins_over_all() {
        let held = |add, drop| {
            let changes = CapabilityChanges { add: words(add), drop: words(drop) };
            capabilities(&changes, &["chown", "kill", "net_raw"])
        };
        assert_eq!(held("", ""), ["chown", "kill"]);
        assert_eq!(held("SYS_TIME", "cap_kill"), ["chown", "sys_time"]);
        assert_eq!(held("kill", "all"), ["kill"]);
        assert_eq!(held("all", "kill").len(), capability::ALL.len() - 1);
    }
}
