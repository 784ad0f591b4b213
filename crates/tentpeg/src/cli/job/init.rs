//! `tentpeg job init`.

use std::path::PathBuf;

use anyhow::Context;

use crate::cli::{Outcome, output};

/// Names and texts. Each text begins with a comment that says what the job is.
const TEMPLATES: &[(&str, &str)] = &[
    ("example", include_str!("example.nomad.hcl")),
    ("hello", include_str!("../../../../../examples/hello.nomad.hcl")),
    ("counter", include_str!("../../../../../examples/counter.nomad.hcl")),
    ("web", include_str!("../../../../../examples/web.nomad.hcl")),
    ("redis", include_str!("../../../../../examples/redis.nomad.hcl")),
    ("batch", include_str!("../../../../../examples/batch.nomad.hcl")),
    ("report", include_str!("../../../../../examples/report.nomad.hcl")),
    ("lifecycle", include_str!("../../../../../examples/lifecycle.nomad.hcl")),
];

const HELP: &str = "\
Examples:
  tentpeg job init
  tentpeg job init -template counter
  tentpeg job init -short web.nomad.hcl";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// Where to write it. An existing file is never replaced [default: TEMPLATE.nomad.hcl]
    file: Option<PathBuf>,
    /// Which of the built-in examples to write
    #[arg(long, default_value = "example")]
    template: String,
    /// List the built-in examples, and write nothing
    #[arg(long)]
    list_templates: bool,
    /// Leave out the comments
    #[arg(long)]
    short: bool,
}

impl Args {
    pub fn run(self) -> Outcome {
        if self.list_templates {
            return output::done(list());
        }
        let (name, text) = (TEMPLATES.iter().find(|(name, _)| *name == self.template))
            .with_context(|| {
                format!("there is no template {:?}. These are built in:\n{}", self.template, list())
            })?;
        let file = self.file.unwrap_or_else(|| format!("{name}.nomad.hcl").into());
        let lines = text.split_inclusive('\n');
        let text: String =
            lines.filter(|line| !(self.short && line.trim_start().starts_with('#'))).collect();
        output::write_new_file(&file, text.trim_start())?;
        output::done(format!("Example job file written to {}", file.display()))
    }
}

fn list() -> String {
    let rows = TEMPLATES.iter().map(|(name, text)| {
        let summary = text.lines().next().unwrap_or_default().trim_start_matches("# ");
        format!("{name:<11}{summary}")
    });
    Vec::from_iter(rows).join("\n")
}
