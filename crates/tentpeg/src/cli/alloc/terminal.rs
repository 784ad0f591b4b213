//! The user's terminal, while a task's command has it.

use std::io::stdin;

use anyhow::{Context, Result};
use model::call::Input;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};

/// While it lives, every key reaches the command as it is typed, Ctrl-C included.
pub struct RawMode {
    before: Termios,
}

impl RawMode {
    pub fn enter() -> Result<Self> {
        let before = tcgetattr(stdin()).context("cannot read the terminal's settings")?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)
            .context("cannot put the terminal in raw mode")?;
        Ok(Self { before })
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // This fails only if the terminal has hung up.
        let _ = tcsetattr(stdin(), OptionalActions::Now, &self.before);
    }
}

pub fn size() -> Option<Input> {
    tcgetwinsize(stdin()).ok().map(|size| Input::Resize { rows: size.ws_row, columns: size.ws_col })
}

/// Looks in what is typed for the way out, as ssh does: the escape key and a dot, first on a line.
pub struct Escape {
    key: u8,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    LineStart,
    AfterKey,
    InLine,
}

impl Escape {
    pub fn new(key: u8) -> Self {
        Self { key, state: State::LineStart }
    }

    /// What the command should get, or `None` if the user has left.
    pub fn filter(&mut self, typed: &[u8]) -> Option<Vec<u8>> {
        let mut passed = Vec::with_capacity(typed.len());
        for &byte in typed {
            match self.state {
                State::LineStart if byte == self.key => {
                    self.state = State::AfterKey;
                    continue;
                }
                State::AfterKey if byte == b'.' => return None,
                State::AfterKey if byte != self.key => passed.push(self.key),
                _ => {}
            }
            passed.push(byte);
            self.state =
                if matches!(byte, b'\r' | b'\n') { State::LineStart } else { State::InLine };
        }
        Some(passed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_escape_key_counts_only_first_on_a_line() {
        let filter = |typed: &str| Escape::new(b'~').filter(typed.as_bytes());
        assert_eq!(filter("cd ~.\r~/x\r~~.").unwrap(), b"cd ~.\r~/x\r~.");
        assert_eq!(filter("ls\r~."), None);
    }

    #[test]
    fn the_way_out_can_be_typed_a_key_at_a_time() {
        let mut escape = Escape::new(b'~');
        assert_eq!((escape.filter(b"~"), escape.filter(b".")), (Some(Vec::new()), None));
    }
}
