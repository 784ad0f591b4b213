//! `tentpeg storage profile`.

use std::path::{Path, PathBuf};

use api::client::{Client, routes};
use api::job::MountOptions;
use api::{ACCESS_MODES, ProfileManifest, ProfileSet};
use model::AttachmentMode;

use super::{View, pool_tables};
use crate::cli::format::{Fields, Page, counted, row, table};
use crate::cli::options::{Connection, Style};
use crate::cli::volume::page::mount_options;
use crate::cli::{Outcome, input, lookup, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Replace the whole set of profiles
    #[command(
        after_help = "A profile that the file leaves out is removed, and its volumes keep working. What a name means can never change.\n\nExamples:\n  tentpeg storage profile apply examples/profiles.hcl"
    )]
    Apply {
        /// The profiles, in HCL or as Mesos's profile_matrix in JSON, or "-" for standard input
        file: PathBuf,
        #[command(flatten)]
        connection: Connection,
    },
    /// List the profiles. With -json, this is a document that can be applied
    List {
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// Show where the profiles come from, or one profile with its pools
    Status {
        /// A profile's name, or a prefix of it
        profile: Option<String>,
        #[command(flatten)]
        view: View,
        #[command(flatten)]
        connection: Connection,
    },
}

impl Command {
    pub fn run(self) -> Outcome {
        let route = routes::storage_profiles();
        match self {
            Self::Apply { file, connection } => apply(&connection.client()?, &file),
            Self::List { style, connection } => style.show(&connection.client()?, &route, |set| {
                if let Some(error) = &set.status.last_error {
                    output::warn(format!("These may be out of date: {error}\n"));
                }
                Ok(list(&set))
            }),
            Self::Status { profile: None, view, connection } => {
                view.style.show(&connection.client()?, &route, |set| Ok(overview(&set)))
            }
            Self::Status { profile: Some(prefix), view, connection } => {
                show(&connection.client()?, &prefix, &view)
            }
        }
    }
}

fn apply(client: &Client, path: &Path) -> Outcome {
    let source = input::read(path)?;
    let before = client.get(&routes::storage_profiles())?.profile_matrix;
    let route = routes::apply_storage_profiles().with("filename", &source.name);
    let warnings = client.put_bytes(&route, source.bytes)?.warnings;
    if !warnings.is_empty() {
        output::warn(format!("{warnings}\n"));
    }
    let after = client.get(&routes::storage_profiles())?.profile_matrix;
    for name in before.keys().filter(|name| !after.contains_key(*name)) {
        output::say(format!("Removed {name:?}; any volumes of it keep working"))?;
    }
    output::done(format!("Applied {}", counted(after.len(), "storage profile")))
}

fn list(set: &ProfileSet) -> String {
    if set.profile_matrix.is_empty() {
        return "No storage profiles".to_owned();
    }
    let rows = set.profile_matrix.iter().map(|(name, profile)| {
        let [access, attachment, options] = usage(profile);
        row![name, plugins(profile), access, attachment, options]
    });
    table("Name|Plugins|Access Mode|Attachment Mode|Mount Options", rows)
}

fn overview(set: &ProfileSet) -> Page {
    let status = &set.status;
    let head = Fields::default()
        .and("Source", &status.source)
        .and_some("URI", status.uri.as_ref())
        .and_if_any("Removed", &status.removed.join(", "));
    let mut page = Page::new(head.render());
    page.section("Last Error", status.last_error.as_deref().unwrap_or_default());
    page.section("Profiles", list(set));
    page
}

fn show(client: &Client, prefix: &str, view: &View) -> Outcome {
    let profiles = Vec::from_iter(client.get(&routes::storage_profiles())?.profile_matrix);
    let names = |found: &[(String, _)]| table("Name", found.iter().map(|(name, _)| row![name]));
    let (name, profile) = lookup::only("storage profile", prefix, profiles, |it| &it.0, names)?;
    if view.style.is_for_programs() {
        return view.style.print(&profile);
    }
    let [access, attachment, options] = usage(&profile);
    let head = Fields::default()
        .and("Name", &name)
        .and("Plugins", plugins(&profile))
        .and("Access Mode", access)
        .and("Attachment Mode", attachment)
        .and("Mount Options", options);
    let mut page = Page::new(head.render());
    page.section("Parameters", Fields::of(&profile.parameters).render());
    let pools = client.get(&routes::storage_pools().with("profile", &name))?;
    page.section("Pools", pool_tables::pools(&pools, view.detail));
    let mut providers = client.get(&routes::storage_providers())?;
    providers.retain(|provider| profile.plugins().any(|id| id == provider.plugin_id));
    pool_tables::add_details(&mut page, &providers, Some(&name), view.detail);
    output::done(page)
}

fn plugins(profile: &ProfileManifest) -> String {
    Vec::from_iter(profile.plugins()).join(", ")
}

/// Its access mode, attachment mode and mount options, in the words of a volume's page.
fn usage(profile: &ProfileManifest) -> [String; 3] {
    let capability = &profile.capability;
    let access = ACCESS_MODES.iter().find(|(name, _)| *name == capability.access_mode.mode);
    let options = capability
        .mount
        .clone()
        .map(|it| MountOptions { fs_type: it.fs_type, mount_flags: it.mount_flags });
    let attachment =
        if options.is_some() { AttachmentMode::FileSystem } else { AttachmentMode::BlockDevice };
    [
        access.map_or("", |(_, mode)| mode.name()).into(),
        attachment.name().into(),
        mount_options(options.as_ref()),
    ]
}
