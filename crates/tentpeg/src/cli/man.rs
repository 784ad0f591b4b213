//! `tentpeg man`: a manual page for each command, from its help.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Command;
use clap_mangen::Man;

use super::flags::respell;
use super::{Outcome, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tentpeg man ~/.local/share/man/man1")]
pub struct Args {
    /// Where to write them. It is made if it is missing, and older pages are replaced
    directory: PathBuf,
}

impl Args {
    pub fn run(self, program: Command) -> Outcome {
        let name = self.directory.display();
        fs::create_dir_all(&self.directory).with_context(|| format!("cannot make {name}"))?;
        let mut program = program.disable_help_subcommand(true);
        program.build();
        let count = write_pages(&program, None, &self.directory)?;
        output::done(format!("{count} manual pages written to {name}"))
    }
}

/// Writes a command's page and those of its subcommands, and returns how many that is.
fn write_pages(command: &Command, parent: Option<&str>, directory: &Path) -> Result<usize> {
    let title = command.get_display_name().unwrap_or(command.get_name());
    let path = directory.join(format!("{title}.1"));
    let written = page(command, title, parent).and_then(|page| fs::write(&path, page));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    let shown = command.get_subcommands().filter(|it| !it.is_hide_set());
    let below: Result<usize> = shown.map(|it| write_pages(it, Some(title), directory)).sum();
    Ok(1 + below?)
}

fn page(command: &Command, title: &str, parent: Option<&str>) -> std::io::Result<String> {
    let mut roff = Vec::new();
    Man::new(command.clone()).render(&mut roff)?;
    let roff = respell(&String::from_utf8_lossy(&roff), r"\-\-", r"\-");
    let heading = format!(
        r#".TH {} 1 "" "Tentpeg {}" "Tentpeg Manual""#,
        title.to_uppercase(),
        model::VERSION
    );
    let lines = roff.lines().map(|line| match line {
        _ if line.starts_with(".TH ") => &heading,
        ".SH EXTRA" => ".SH NOTES\n.nf",
        line => line,
    });
    let mut page = lines.map(|line| format!("{line}\n")).collect::<String>();
    page = page.replace(".SH NOTES\n.nf\nExamples:\n", ".SH EXAMPLES\n.nf\n");
    page.extend(parent.map(|parent| format!(".SH \"SEE ALSO\"\n.fi\n.BR {parent} (1)\n")));
    Ok(page)
}
