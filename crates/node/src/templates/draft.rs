//! One rendering of one template, with digests of all that went into it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;

use model::inquiry::{Finding, Inquiry};
use model::{AllocId, Template, TemplateText, Timestamp};
use reconcile::{Digest, Rendition};
use template::{Delimiters, Limits, Outcome, World};
use uuid::Uuid;

use super::env_file;
use crate::environment::Environment;
use crate::task_files::{self, TaskFiles};

/// Of a `source`. A job with as much in `data` could not be stored.
const MAX_SOURCE_BYTES: usize = 1 << 20;

pub(super) type Findings = BTreeMap<Inquiry, Finding>;

/// All that a task's templates can see.
pub(super) struct Setting<'a> {
    pub alloc: AllocId,
    pub namespace: &'a str,
    pub environment: &'a Environment<'a>,
    pub files: TaskFiles,
    pub findings: &'a Findings,
}

pub(super) struct Draft {
    pub text: Vec<u8>,
    pub rendition: Rendition,
}

/// Its words hold no secret.
pub(super) enum Hitch {
    /// No server has answered yet.
    Unanswered,
    Missing(String),
    Fault {
        reason: String,
        is_of_job: bool,
    },
}

impl Hitch {
    pub fn of_job(cause: impl Display) -> Self {
        Self::Fault { reason: cause.to_string(), is_of_job: true }
    }
}

impl From<task_files::Error> for Hitch {
    fn from(error: task_files::Error) -> Self {
        Self::Fault { is_of_job: error.is_of_job(), reason: error.to_string() }
    }
}

impl Setting<'_> {
    /// `inquiries` becomes what it depends on, whatever the result.
    pub fn draft(&self, block: &Template, inquiries: &mut Vec<Inquiry>) -> Result<Draft, Hitch> {
        let source = self.source(block)?;
        let delimiters = Delimiters { left: &block.left_delimiter, right: &block.right_delimiter };
        let parsed = template::Template::parse(&source, delimiters).map_err(Hitch::of_job)?;
        let mut view = View { setting: self, surroundings: self.digest(source.as_bytes()).into() };
        let parsed = parsed.error_on_missing_key(block.error_on_missing_key);
        let rendering = parsed.render(&mut view, Limits::default());
        *inquiries = rendering.inquiries;
        let text = match rendering.outcome {
            Outcome::Rendered(text) => text,
            Outcome::Waiting(wait) if inquiries.iter().all(|it| self.findings.contains_key(it)) => {
                return Err(Hitch::Missing(wait.to_string()));
            }
            Outcome::Waiting(_) => return Err(Hitch::Unanswered),
            Outcome::Failed(error) => return Err(Hitch::of_job(error)),
        };
        if block.is_env {
            env_file::parse(&text).map_err(Hitch::of_job)?;
        }
        let (findings, surroundings) = (self.digest_of(inquiries), view.surroundings.get());
        Ok(Draft {
            rendition: Rendition { findings, surroundings, output: self.digest(&text) },
            text,
        })
    }

    pub fn path(&self, field: &str, path: &str) -> Result<String, Hitch> {
        self.environment.plain_value(field, path).map_err(Hitch::of_job)
    }

    /// Of what is known of these just now.
    pub fn digest_of(&self, inquiries: &[Inquiry]) -> Digest {
        let known: Vec<_> = inquiries.iter().map(|it| (it, self.findings.get(it))).collect();
        self.digest(&serde_json::to_vec(&known).unwrap_or_default())
    }

    fn source(&self, block: &Template) -> Result<String, Hitch> {
        let path = match &block.text {
            TemplateText::Data(data) => return Ok(data.clone()),
            TemplateText::Source(path) => self.path("source", path)?,
        };
        let unusable = |why| Hitch::of_job(format_args!("its source {path:?} {why}"));
        let bytes = self.files.read(&path, MAX_SOURCE_BYTES)?;
        String::from_utf8(bytes.ok_or_else(|| unusable("does not exist"))?)
            .map_err(|_| unusable("is not UTF-8"))
    }

    /// Digests are stored, so this cannot change. The id keeps one secret's from being alike anywhere.
    fn digest(&self, bytes: &[u8]) -> Digest {
        let (high, low) = Uuid::new_v5(&Uuid::from_u128(self.alloc.as_u128()), bytes).as_u64_pair();
        high ^ low
    }
}

struct View<'a> {
    setting: &'a Setting<'a>,
    surroundings: std::cell::Cell<Digest>,
}

impl View<'_> {
    fn note(&self, read: &[u8]) {
        let folded = self.surroundings.get().rotate_left(1).wrapping_add(self.setting.digest(read));
        self.surroundings.set(folded);
    }
}

impl World for View<'_> {
    fn env(&self, name: &str) -> Option<String> {
        self.setting.environment.look_up(name).inspect(|value| self.note(value.as_bytes()))
    }

    fn file(&mut self, path: &str, max_bytes: usize) -> io::Result<Vec<u8>> {
        let kind = match self.setting.files.read(path, max_bytes) {
            Ok(Some(bytes)) => {
                self.note(&bytes);
                return Ok(bytes);
            }
            Ok(None) => io::ErrorKind::NotFound,
            Err(task_files::Error::Outside { .. }) => io::ErrorKind::PermissionDenied,
            Err(task_files::Error::TooLarge { .. }) => io::ErrorKind::FileTooLarge,
            Err(task_files::Error::Io { cause, .. }) => cause.kind(),
            Err(_) => io::ErrorKind::InvalidInput,
        };
        Err(kind.into())
    }

    fn now(&self) -> Timestamp {
        linux::now()
    }

    fn namespace(&self) -> &str {
        self.setting.namespace
    }

    fn finding(&mut self, inquiry: &Inquiry) -> Option<Finding> {
        self.setting.findings.get(inquiry).cloned()
    }

    fn addresses(&self) -> io::Result<Vec<template::HostAddress>> {
        crate::host_addresses()
    }
}
