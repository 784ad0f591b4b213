//! Go-style flags on top of clap.
//!
//! Every flag is declared as a long one, even `-f`. Arguments are rewritten to clap's `--name=value`
//! by what clap knows of each command, and clap's help and errors are rewritten back.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use clap::{Arg, ArgAction, Command, Parser};

use super::{Outcome, output};

/// Help that was asked for, or a mistake in the command line.
#[derive(Debug)]
pub struct Usage(clap::Error);

impl Usage {
    pub fn print(&self) -> Outcome {
        if self.0.use_stderr() {
            output::warn(self.text());
            return Ok(ExitCode::FAILURE);
        }
        output::done(self.text())
    }

    fn text(&self) -> String {
        let text = self.0.render().to_string();
        text.lines().map(with_one_dash).collect::<Vec<_>>().join("\n")
    }
}

/// Rewrites each `PREFIXname` in generated text as `INSTEADname`, where a word begins.
pub fn respell(text: &str, prefix: &str, instead: &str) -> String {
    let mut pieces = text.split(prefix);
    let mut respelt = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_flag = piece.starts_with(|first: char| first.is_ascii_alphabetic())
            && !respelt.ends_with(|last: char| last.is_ascii_lowercase() || last == '-');
        respelt.extend([if is_flag { instead } else { prefix }, piece]);
    }
    respelt
}

fn with_one_dash(line: &str) -> String {
    // A flag's entry also gives up the room for a short form. Its description stays in its column.
    let entry =
        line.strip_prefix("      --").map(|entry| entry.split_once("  ").unwrap_or((entry, "")));
    let line = match entry {
        Some((flag, description)) => format!("  -{flag}       {description}"),
        None => line.to_owned(),
    };
    let is_flag = |word: &str| {
        word.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic))
    };
    let words = line.trim_end().split_inclusive([' ', '\'', '[', '<', '|']);
    words.map(|word| if is_flag(word) { &word[1..] } else { word }).collect()
}

/// A program's commands and flags, with `-help` among them.
pub fn declare<T: Parser>() -> Command {
    let help = Arg::new("help").long("help").action(ArgAction::HelpLong).global(true);
    T::command()
        .args_override_self(true)
        .disable_help_flag(true)
        .max_term_width(100)
        .arg(help.help("Print this help").display_order(usize::MAX))
}

/// Parses a whole command line, the program's name included.
pub fn parse<T: Parser>(arguments: impl IntoIterator<Item = OsString>) -> Result<T, Usage> {
    // Not built, which would finish every command. The parse finishes those that it enters.
    let mut command = declare::<T>();
    let arguments = rewrite(&command, arguments);
    let mut matches = command.try_get_matches_from_mut(arguments).map_err(Usage)?;
    T::from_arg_matches_mut(&mut matches).map_err(|error| Usage(error.format(&mut command)))
}

/// Reads a boolean as Go spells it.
pub fn boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("expected true or false"),
    }
}

/// Reads `NAME=VALUE`.
pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    let (name, value) = pair.ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// Declares a switch whose default is not `false`, so that `-name=false` has to reach the command.
pub trait Switch {
    fn switch(self) -> Self;
}

impl Switch for Arg {
    fn switch(self) -> Self {
        self.action(ArgAction::Set)
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .value_name("BOOL")
            .value_parser(boolean)
    }
}

fn rewrite(mut command: &Command, arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments = arguments.into_iter();
    let mut rewritten: Vec<OsString> = arguments.next().into_iter().collect();
    while let Some(argument) = arguments.next() {
        if argument == "--" {
            rewritten.push(argument);
            break;
        } else if let Some(subcommand) = command.find_subcommand(&argument) {
            command = subcommand;
            rewritten.push(subcommand.get_name().into());
        } else if let Some((name, value)) = split_flag(&argument) {
            push_flag(command, name, value, &mut arguments, &mut rewritten);
        } else if command.get_positionals().any(Arg::is_trailing_var_arg_set) {
            // What follows is another program's command line.
            rewritten.extend(["--".into(), argument]);
            break;
        } else {
            rewritten.push(argument);
        }
    }
    rewritten.extend(arguments);
    rewritten
}

/// The name in `-name`, `--name` or `-name=value`, and the value.
fn split_flag(argument: &OsStr) -> Option<(&str, Option<&OsStr>)> {
    let flag = argument.as_bytes().strip_prefix(b"-")?;
    let mut parts = flag.strip_prefix(b"-").unwrap_or(flag).splitn(2, |&byte| byte == b'=');
    let name = str::from_utf8(parts.next()?).ok().filter(|name| !name.is_empty())?;
    Some((name, parts.next().map(OsStr::from_bytes)))
}

fn push_flag(
    command: &Command,
    name: &str,
    value: Option<&OsStr>,
    following: &mut impl Iterator<Item = OsString>,
    rewritten: &mut Vec<OsString>,
) {
    let declared = command.get_arguments().find(|declared| {
        declared.get_long() == Some(name)
            || declared.get_all_aliases().is_some_and(|all| all.contains(&name))
    });
    let name = declared.and_then(Arg::get_long).unwrap_or(if name == "h" { "help" } else { name });
    let mut flag = OsString::from(format!("--{name}"));
    let mut value = value.map(OsStr::to_owned);
    match declared {
        Some(declared) if matches!(declared.get_action(), ArgAction::SetTrue) => {
            match value.as_deref().and_then(OsStr::to_str).map(boolean) {
                Some(Ok(true)) => value = None,
                Some(Ok(false)) => return rewritten.retain(|earlier| *earlier != flag),
                _ => {}
            }
        }
        Some(declared) if needs_value(declared) => {
            value = value.or_else(|| following.next());
        }
        _ => {}
    }
    if let Some(value) = value {
        flag.extend([OsStr::new("="), &value]);
    }
    rewritten.push(flag);
}

fn needs_value(flag: &Arg) -> bool {
    flag.get_num_args().map_or(flag.get_action().takes_values(), |count| count.min_values() > 0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[derive(Debug, PartialEq, Parser)]
    enum Tool {
        Run(Run),
        Exec {
            #[arg(long)]
            task: Option<String>,
            target: String,
            #[arg(trailing_var_arg = true)]
            command: Vec<String>,
        },
    }

    #[derive(Debug, PartialEq, clap::Args)]
    struct Run {
        #[arg(long)]
        detach: bool,
        #[arg(long, default_value = "true", switch())]
        diff: bool,
        #[arg(long)]
        var: Vec<String>,
        #[arg(long = "n")]
        lines: Option<u32>,
        file: Option<String>,
    }

    fn parse_words<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> Result<Tool, Usage> {
        let words = words.into_iter().map(|word| OsString::from(word.as_ref()));
        parse(["tool".into()].into_iter().chain(words))
    }

    fn run(line: &str) -> Run {
        match parse_words(["run"].into_iter().chain(line.split(' '))).unwrap() {
            Tool::Run(run) => run,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn switches_take_either_dash_and_an_optional_value() {
        for on in ["-detach", "--detach", "-detach=true", "-detach=0 -detach", "x -detach"] {
            assert!(run(on).detach, "{on}");
        }
        for off in ["x", "-detach=false", "--detach=F", "-detach -detach=0", "-- -detach"] {
            assert!(!run(off).detach, "{off}");
        }
        assert!(run("x").diff);
        assert!(!run("-diff=false").diff);
    }

    #[test]
    fn a_switch_leaves_the_next_word_alone() {
        assert_eq!(run("-diff false").file.as_deref(), Some("false"));
        assert_eq!(run("-detach -").file.as_deref(), Some("-"));
    }

    #[test]
    fn the_last_value_wins() {
        assert_eq!(run("-n 1 -n=2").lines, Some(2));
    }

    #[test]
    fn mistakes_are_errors_that_show_one_dash() {
        for (line, shown) in [
            ("run -detch", "similar argument exists: '-detach'"),
            ("run -detach=maybe", "'maybe' for '-detach'"),
            ("run -var", "'-var <VAR>'"),
        ] {
            let usage = parse_words(line.split(' ')).unwrap_err();
            let text = usage.text();
            assert!(usage.0.use_stderr() && text.contains(shown), "{text}");
            assert!(!text.contains("--d") && !text.contains("--h"), "{text}");
        }
    }

    #[test]
    fn help_is_no_error() {
        for flag in ["-h", "-help", "--help"] {
            let usage = parse_words(["run", flag]).unwrap_err();
            assert!(!usage.0.use_stderr());
            assert!(usage.text().contains(" -detach") && !usage.text().contains("--"));
        }
    }

    fn word() -> impl Strategy<Value = String> {
        "-{0,3}(detach|var|task|h|help|run|)(=false|=)?|\\PC{0,6}"
    }

    proptest! {
        #[test]
        fn values_arrive_as_typed(flags in prop::collection::vec(("--?var", any::<bool>(), word()), 0..5)) {
            let mut words = vec!["run".to_owned()];
            for (flag, joined, value) in flags.clone() {
                words.extend(if joined { vec![format!("{flag}={value}")] } else { vec![flag, value] });
            }
            let var = flags.into_iter().map(|(_, _, value)| value).collect();
            let expected = Run { detach: false, diff: true, var, lines: None, file: None };
            prop_assert_eq!(parse_words(words).unwrap(), Tool::Run(expected));
        }

        #[test]
        fn a_tasks_command_arrives_as_typed(command in prop::collection::vec(word(), 0..5)) {
            let words = ["exec", "-task", "web", "id"].into_iter().chain(command.iter().map(String::as_str));
            let parsed = parse_words(words).unwrap();
            prop_assert_eq!(parsed, Tool::Exec { task: Some("web".into()), target: "id".into(), command });
        }
    }
}
