//! What a rendering has asked of the world, and what it lacked.

use std::collections::BTreeMap;

use model::inquiry::{Finding, Inquiry};

use crate::World;
use crate::call::Call;
use crate::error::{Fallible, Fault};

/// No path or name that can be stored is longer.
const MAX_SUBJECT_BYTES: usize = 1024;

pub struct Reads<'a> {
    world: Option<&'a mut dyn World>,
    findings: BTreeMap<Inquiry, Option<Finding>>,
    max_inquiries: usize,
    wait: Option<Fault>,
    /// From then on, any computed string might hold one.
    pub has_seen_secrets: bool,
}

impl<'a> Reads<'a> {
    pub fn new(world: Option<&'a mut dyn World>, max_inquiries: usize) -> Self {
        let findings = BTreeMap::new();
        Self { world, findings, max_inquiries, wait: None, has_seen_secrets: false }
    }

    pub fn world(&mut self) -> Fallible<&mut (dyn World + 'a)> {
        self.world.as_deref_mut().ok_or_else(|| "it works only in a task's template".into())
    }

    pub fn finding(&mut self, inquiry: &Inquiry) -> Fallible<Option<Finding>> {
        if let Some(known) = self.findings.get(inquiry) {
            return Ok(known.clone());
        }
        if self.findings.len() >= self.max_inquiries {
            let limit = self.max_inquiries;
            return Err(format!("the template reads over {limit} variables and services").into());
        }
        if inquiry.to_string().len() > MAX_SUBJECT_BYTES {
            return Err("the name or path is too long".into());
        }
        let finding = self.world()?.finding(inquiry);
        self.has_seen_secrets |=
            matches!(finding, Some(Finding::Variable(Some(_)) | Finding::VariableTree(_)));
        self.findings.insert(inquiry.clone(), finding.clone());
        Ok(finding)
    }

    pub fn finish(self) -> (Vec<Inquiry>, Option<Fault>) {
        (self.findings.into_keys().collect(), self.wait)
    }
}

impl Call<'_, '_> {
    /// The finding, if there is one and it is no denial. Otherwise the rendering will wait.
    pub fn ask(&mut self, inquiry: &Inquiry) -> Fallible<Option<Finding>> {
        match self.renderer.reads.finding(inquiry)? {
            None => self.wait_for_answer(inquiry),
            Some(Finding::Denied(why)) if self.may_quote() => self.wait(inquiry, &why),
            Some(Finding::Denied(_)) => self.wait(inquiry, "permission denied"),
            finding => return Ok(finding),
        }
        Ok(None)
    }

    pub fn wait_for_answer(&mut self, inquiry: &Inquiry) {
        self.wait(inquiry, "no server has answered yet");
    }

    /// Makes the rendering end in a wait. It goes on meanwhile, to meet its other inquiries.
    pub fn wait(&mut self, subject: &dyn std::fmt::Display, why: &str) {
        if self.renderer.reads.wait.is_none() {
            let subject = if self.may_quote() { subject } else { &"what is read here" };
            self.renderer.reads.wait = Some(Fault::new(self.at, format!("{subject}: {why}")));
        }
    }

    /// The one that is `named`, or else the task's own.
    pub fn namespace(&mut self, named: Option<&str>) -> Fallible<String> {
        let own = self.renderer.reads.world()?.namespace();
        Ok(named.filter(|name| !name.is_empty()).unwrap_or(own).to_owned())
    }
}
