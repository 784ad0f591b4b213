//! A command that runs in the task on behalf of one connection.

use std::os::fd::OwnedFd;

use linux::process::Child;
use model::Exit;
use rustix::process::Pid;

use super::container::Entering;
use super::failure::reason_for;
use super::sweep::kill_child;
use super::task::Task;
use crate::Event;

pub(super) enum Exec {
    /// A program of the host.
    Spawned(Child),
    /// With the command's exit, if that was reaped before the runtime's.
    Entering(Entering, Option<Exit>),
    /// In the container, and the keeper's child by adoption.
    Entered(Pid),
}

/// What its connection is to be told, in this order.
#[derive(Default)]
pub(super) struct News {
    pub terminal: Option<OwnedFd>,
    pub ending: Option<Event>,
}

impl News {
    fn ended(exit: Option<Exit>) -> Self {
        Self { terminal: None, ending: exit.map(Event::ExecEnded) }
    }

    fn refused(reason: String) -> Self {
        Self { terminal: None, ending: Some(Event::Refused { reason }) }
    }
}

impl Exec {
    pub fn is_entering(&self) -> bool {
        matches!(self, Self::Entering(..))
    }

    /// Returns whether it could. A runtime is left to finish, as its command would outlive it.
    pub fn kill(&self) -> bool {
        match self {
            Self::Spawned(Child { pid, .. }) | Self::Entered(pid) => kill_child(*pid),
            Self::Entering(..) => return false,
        }
        true
    }

    /// Takes note that a child of the keeper has been reaped, which need not be this one's.
    pub fn notice(&mut self, task: &Task<'_>, pid: Pid, exit: Exit) -> News {
        match self {
            Self::Spawned(child) if child.pid == pid => match child.failure() {
                Some(error) => News::refused(reason_for(&error)),
                None => News::ended(Some(exit)),
            },
            Self::Entered(command) if *command == pid => News::ended(Some(exit)),
            Self::Entering(entering, early) if entering.runtime() == pid => {
                let Some(container) = &task.container else { return News::ended(Some(exit)) };
                let (command, terminal) = match container.entered(&task.setting, entering, exit) {
                    Ok(entered) => entered,
                    Err(refusal) => return News::refused(reason_for(&refusal)),
                };
                let early = *early;
                *self = Self::Entered(command);
                match terminal {
                    Ok(terminal) => News { terminal, ..News::ended(early) },
                    Err(cause) => {
                        if early.is_none() {
                            self.kill();
                        }
                        News::refused(format!("cannot open a terminal in the container: {cause}"))
                    }
                }
            }
            Self::Entering(entering, early) if entering.command() == Some(pid) => {
                *early = Some(exit);
                News::default()
            }
            _ => News::default(),
        }
    }
}
