//! Types commands as a person does, into our command line or into Nomad's.

use super::{Agent, Program};

/// Runs lines whose arguments hold no spaces.
pub struct CommandLine(pub Program);

impl CommandLine {
    /// Returns its standard output, then its standard error.
    #[track_caller]
    pub fn exits(&self, code: i32, line: &str) -> String {
        let outcome = self.0.run(&Vec::from_iter(line.split(' '))).exits_with(code);
        outcome.stdout + &outcome.stderr
    }

    /// The output is [`squeezed`], so that a table's widths do not matter.
    #[track_caller]
    pub fn exits_saying(&self, code: i32, line: &str, phrases: &[&str]) {
        let output = self.exits(code, line);
        let words = squeezed(&output);
        for phrase in phrases {
            assert!(words.contains(phrase), "`{line}` does not say {phrase:?}:\n{output}");
        }
        // Nomad's commands exit with 0 though a part of their page could not be read.
        assert!(code != 0 || !output.contains("Couldn't") && !output.contains("Error"), "{output}");
    }

    #[track_caller]
    pub fn says(&self, line: &str, phrases: &[&str]) {
        self.exits_saying(0, line, phrases);
    }
}

impl Agent {
    /// Runs a line in our command line, and returns all that it printed.
    #[track_caller]
    pub fn type_in(&self, line: &str, code: i32) -> String {
        CommandLine(self.client(&Program::tentpeg())).exits(code, line)
    }

    /// Ours and, if it is installed, Nomad's. Each comes with a word to name its jobs by.
    pub fn command_lines(&self) -> Vec<(&'static str, CommandLine)> {
        let programs = [("ours", Some(Program::tentpeg())), ("theirs", Program::nomad())];
        let pointed = |(name, it): (_, Option<_>)| Some((name, CommandLine(self.client(&it?))));
        programs.into_iter().filter_map(pointed).collect()
    }

    /// Runs one of our commands until its standard output has all of `wanted`, and returns that.
    #[track_caller]
    pub fn wait_until_it_says(&self, args: &[&str], wanted: &[&str]) -> String {
        self.client(&Program::tentpeg()).wait_until_it_says(args, wanted)
    }
}

/// With one space for each run of white space.
pub fn squeezed(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no {wanted:?} in:\n{text}");
}
