//! `tentpeg completion`: clap's scripts for shells, with flags respelt as Go has them.

use clap::{Command, ValueEnum};

use super::flags::respell;
use super::{Outcome, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  source <(tentpeg completion bash)\n  \
    tentpeg completion fish > ~/.config/fish/completions/tentpeg.fish")]
pub struct Args {
    /// The shell that is to read the script
    shell: Shell,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

impl Args {
    pub fn run(self, program: Command) -> Outcome {
        output::done(script(self.shell, program).trim_end())
    }
}

fn script(shell: Shell, program: Command) -> String {
    let generator = match shell {
        Shell::Bash => clap_complete::Shell::Bash,
        Shell::Zsh => clap_complete::Shell::Zsh,
        Shell::Fish => clap_complete::Shell::Fish,
    };
    // `help` would repeat the whole tree of commands at each level.
    let (mut program, mut script) = (program.disable_help_subcommand(true), Vec::new());
    let name = program.get_name().to_owned();
    clap_complete::generate(generator, &mut program, name, &mut script);
    let script = String::from_utf8_lossy(&script);
    script.split_inclusive('\n').map(|line| with_one_dash(shell, line)).collect()
}

fn with_one_dash(shell: Shell, line: &str) -> String {
    let start = line.trim_start();
    match shell {
        Shell::Bash if start.starts_with("opts=") || start.starts_with("--") => {
            respell(line, "--", "-")
        }
        Shell::Zsh if start.starts_with('\'') => respell(line, "--", "-"),
        // With `-s`, zsh would read `-detach` as six flags.
        Shell::Zsh if start.starts_with("_arguments_options=") => line.replace("-s ", ""),
        Shell::Fish if start.starts_with("complete ") => line.replacen(" -l ", " -o ", 1),
        _ => line.to_owned(),
    }
}
