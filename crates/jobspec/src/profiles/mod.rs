//! Reads a set of storage profiles: Mesos's JSON, or HCL.
//!
//! Mount flags may be secrets, so an error gives its place and key, and never quotes a line.

mod blocks;
mod matrix;

use std::collections::BTreeSet;

use api::REDACTED;
use api::suggest::quoted;
use model::Profile;

use crate::source::Quoting;
use crate::{Diagnostic, Diagnostics, Location, Source, hcl1};

#[derive(Clone, Debug, PartialEq)]
pub struct ParsedProfiles {
    pub profiles: Vec<Profile>,
    pub warnings: Vec<String>,
}

/// A profile that has yet to be checked.
struct Draft {
    profile: Profile,
    location: Location,
}

/// `stored` finds a profile that the cluster knows. Its mount flags take the place of redacted ones.
pub fn parse_profiles<'a>(
    source: &Source,
    stored: impl Fn(&str) -> Option<&'a Profile>,
) -> Result<ParsedProfiles, Diagnostics> {
    let (document, mut warnings) = (hcl1::parse_with(source, Quoting::Forbidden)?, Vec::new());
    let mut drafts = match document.root.location.is_in_json() {
        true => matrix::read(&document.root, &mut warnings)?,
        false => blocks::read(document.body())?,
    };
    let (mut names, mut errors) = (BTreeSet::new(), Vec::new());
    for Draft { profile, location } in &mut drafts {
        let mut problems = Vec::new();
        if !names.insert(profile.name.clone()) {
            problems.push("is defined more than once".to_owned());
        }
        let known = stored(&profile.name).map(|known| &known.mount_options.flags);
        let known = known.filter(|flags| !flags.is_empty());
        if let Some(flags) = known.filter(|_| profile.mount_options.flags == [REDACTED]) {
            profile.mount_options.flags.clone_from(flags);
        }
        problems.extend(api::check_profile(profile).err().into_iter().flat_map(|it| it.problems));
        let name = quoted(&profile.name);
        errors.extend(problems.iter().map(|it| location.error(format!("profile {name}: {it}"))));
    }
    Diagnostics::check(errors)?;
    Ok(ParsedProfiles { profiles: drafts.into_iter().map(|it| it.profile).collect(), warnings })
}

fn check_count<'a>(mut places: impl Iterator<Item = &'a Location>) -> Result<(), Diagnostic> {
    match places.nth(Profile::MAX_PER_SET) {
        Some(extra) => {
            Err(extra.error(format!("a set holds at most {} profiles", Profile::MAX_PER_SET)))
        }
        None => Ok(()),
    }
}
