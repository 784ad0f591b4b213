//! `tentpeg alloc fs`.

use std::process::ExitCode;

use anyhow::ensure;
use api::AllocFileInfo;
use api::client::routes;

use super::tail::Tail;
use super::target::Target;
use crate::cli::format::{self, row, table};
use crate::cli::options::{Connection, Style};
use crate::cli::{Outcome, output};

const HELP: &str = "\
Lists a directory, or prints a file. Nothing in secrets/ can be read.

Examples:
  tentpeg alloc fs 641d5492
  tentpeg alloc fs 641d5492 server/local/settings.json
  tentpeg alloc fs -f -tail -job web alloc/data/audit.log";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// A path in the allocation's directory
    #[arg(default_value = "/")]
    path: String,
    /// Describe the path itself, instead of what is in it
    #[arg(long)]
    stat: bool,
    /// Show sizes in bytes
    #[arg(long = "H")]
    exact_sizes: bool,
    #[command(flatten)]
    extent: Tail,
    #[command(flatten)]
    style: Style,
    // Nomad takes it. There is nothing more to show.
    #[arg(long = "verbose", hide = true)]
    _verbose: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (allocation, client) = self.target.find(&self.connection, None)?;
        let (id, path) = (&allocation.id, &self.path);
        let stat = routes::stat_file(id).with("path", path);
        if self.stat {
            return self.style.show(&client, &stat, |file| Ok(self.listing(&[file])));
        }
        if client.get(&stat)?.is_dir {
            let list = routes::list_files(id).with("path", path);
            return self.style.show(&client, &list, |files| Ok(self.listing(&files)));
        }
        ensure!(
            !self.style.is_for_programs(),
            "{path} is a file, and -json is for a directory or for -stat"
        );
        if self.extent.is_whole() && !self.extent.follow {
            let mut chunks = client.download(&routes::cat_file(id).with("path", path))?;
            chunks.try_for_each(|chunk| output::write_raw(&chunk?))?;
        } else {
            self.extent.print(
                &client,
                &routes::stream_file(id).with("path", path),
                output::write_raw,
            )?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn listing(&self, files: &[AllocFileInfo]) -> String {
        let rows = files.iter().map(|file| {
            let size =
                if self.exact_sizes { file.size.to_string() } else { format::bytes(file.size) };
            let name = if file.is_dir {
                format!("{}/", file.name.trim_end_matches('/'))
            } else {
                file.name.clone()
            };
            row![file.file_mode, size, format::time(file.mod_time), name]
        });
        table("Mode|Size|Modified Time|Name", rows)
    }
}
