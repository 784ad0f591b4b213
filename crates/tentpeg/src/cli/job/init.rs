//! `tentpeg job init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, bail};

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
        match File::create_new(&self.file)
            .and_then(|mut file| file.write_all(text.trim_start().as_bytes()))
        {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!("{name} already exists")
            }
            written => written.with_context(|| format!("cannot write {name}"))?,
        }
        output::done(format!("Example job file written to {name}"))
    }
}
