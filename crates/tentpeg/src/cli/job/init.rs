//! `tentpeg job init`.

use std::path::PathBuf;

use crate::cli::{Outcome, output};

const EXAMPLE: &str = include_str!("example.nomad.hcl");

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tentpeg job init\n  tentpeg job init -short web.nomad.hcl")]
pub struct Args {
    /// Where to write it. An existing file is never replaced
    #[arg(default_value = "example.nomad.hcl")]
    file: PathBuf,
    /// Leave out the comments
    #[arg(long)]
    short: bool,
}

impl Args {
    pub fn run(self) -> Outcome {
        let name = self.file.display();
        let lines = EXAMPLE.split_inclusive('\n');
        let text: String =
            lines.filter(|line| !(self.short && line.trim_start().starts_with('#'))).collect();
        output::write_new_file(&self.file, text.trim_start())?;
        output::done(format!("Example job file written to {name}"))
    }
}
