//! Decides which of a task's files to write, and writes them. All of it may block.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use model::inquiry::{Finding, Inquiry};
use model::{AllocId, ChangeMode, ContainerMount, MountSource, Task, TaskName, Template};
use reconcile::{Digest, Rendition, Renditions, TemplateEvent, Work};

use super::draft::{Draft, Findings, Hitch, Setting};
use super::env_file;
use super::own_services::OwnServices;
use super::variables::set_by;
use crate::environment::Variables;
use crate::host::Host;
use crate::task_files::Access;

/// After a fault of the node's, such as a full disk.
const RETRY_PAUSE: Duration = Duration::from_secs(10);
/// Of a file that is read back. It is more than any rendering gives.
pub(super) const MAX_KEPT_BYTES: usize = 32 << 20;

/// How far the files for a launch have come.
pub(crate) enum Readiness {
    /// With the reason, unless it is only that a server's answer is on its way.
    Waiting(Option<String>),
    Ready,
    Failed {
        reason: String,
        is_of_job: bool,
    },
}

pub(super) struct Desk {
    pub host: Arc<Host>,
    pub alloc: AllocId,
    work: Arc<Work>,
    /// The task's place among those of `work`.
    task: usize,
    /// One for each template.
    sheets: Vec<Sheet>,
    own_services: OwnServices,
    /// A new agent has yet to read back what the task's files set.
    knows_variables: bool,
}

#[derive(Default)]
struct Sheet {
    written: Option<Rendition>,
    inquiries: Vec<Inquiry>,
    /// The findings that it was last followed with, if nothing is left to do about those.
    dealt_with: Option<Digest>,
    unsettled: Option<Unsettled>,
}

/// A change that is held back, in case another follows.
struct Unsettled {
    findings: Digest,
    first_at: Instant,
    last_at: Instant,
}

impl Desk {
    pub fn new(
        host: Arc<Host>,
        alloc: AllocId,
        work: Arc<Work>,
        name: &TaskName,
        written: &Renditions,
    ) -> Option<Self> {
        let (task, spec) = work.tasks().iter().enumerate().find(|(_, task)| task.name == *name)?;
        let sheet = |index| Sheet { written: written.get(&index).copied(), ..Sheet::default() };
        let sheets = (0..spec.templates.len()).map(sheet).collect();
        let own_services = OwnServices::default();
        Some(Self { host, alloc, work, task, sheets, own_services, knows_variables: false })
    }

    pub fn task(&self) -> &Task {
        &self.work.tasks()[self.task]
    }

    pub fn inquiries(&self) -> BTreeSet<Inquiry> {
        self.sheets.iter().flat_map(|sheet| &sheet.inquiries).cloned().collect()
    }

    /// `is_patient` says that a server's answer is worth waiting for, even with a file at hand.
    pub fn prepare(&mut self, findings: Findings, is_patient: bool) -> Readiness {
        let mut variables = Variables::new();
        let readiness = self.in_setting(findings, |setting, task, sheets| {
            let mut waiting = None;
            for (block, sheet) in task.templates.iter().zip(sheets) {
                let own = sheet.prepare(setting, block, task.restart.render_templates, is_patient);
                let why = match own {
                    Ok(own) => {
                        variables.extend(own);
                        continue;
                    }
                    Err(Hitch::Unanswered) => {
                        (!is_patient).then(|| "no server has answered".into())
                    }
                    Err(Hitch::Missing(why)) => Some(why),
                    // It may read the file of the one that waits.
                    Err(Hitch::Fault { .. }) if waiting.is_some() => continue,
                    Err(Hitch::Fault { reason, is_of_job }) => {
                        let reason = format!("Template {:?} failed: {reason}", block.destination);
                        return Readiness::Failed { reason, is_of_job };
                    }
                };
                let told = |why| format!("Template {:?} waits: {why}", block.destination);
                waiting.get_or_insert(why.map(told));
            }
            waiting.map_or(Readiness::Ready, Readiness::Waiting)
        });
        if matches!(readiness, Ok(Readiness::Ready)) {
            self.set_variables(variables);
            self.tell(TemplateEvent::Rendered { files: self.written(), is_for_launch: true });
        }
        readiness.unwrap_or_else(|reason| Readiness::Failed { reason, is_of_job: false })
    }

    /// Brings the files of a task that has run up to date. Returns when to come back, if nothing
    /// changes.
    pub fn follow(&mut self, findings: Findings) -> Option<Instant> {
        let (before, config) = (self.written(), self.host.config().templates);
        let (mut wake_at, mut troubles) = (Vec::new(), Vec::new());
        let followed = self.in_setting(findings, |setting, task, sheets| {
            for (block, sheet) in task.templates.iter().zip(sheets).filter(|(block, _)| !block.once)
            {
                let why = match sheet.follow(setting, task, block, config.quiet_for(block.wait)) {
                    Ok(settles_at) => {
                        wake_at.extend(settles_at);
                        continue;
                    }
                    Err(Hitch::Unanswered) => continue,
                    Err(Hitch::Missing(why) | Hitch::Fault { reason: why, is_of_job: true }) => why,
                    Err(Hitch::Fault { reason, is_of_job: false }) => {
                        wake_at.push(Instant::now() + RETRY_PAUSE);
                        sheet.dealt_with = None;
                        reason
                    }
                };
                troubles
                    .push(format!("Template {:?} keeps its last text: {why}", block.destination));
            }
        });
        if let Err(error) = followed {
            tracing::debug!(alloc = %self.alloc, error, "cannot look at a task's templates");
            wake_at.push(Instant::now() + RETRY_PAUSE);
        }
        let files = self.written();
        if (files != before || !self.knows_variables)
            && let Some(variables) = self.read_variables()
        {
            self.set_variables(variables);
        }
        if files != before {
            self.tell(TemplateEvent::Rendered { files, is_for_launch: false });
        }
        // One event at a time, or they would take turns to be the last, and so never be old news.
        troubles.into_iter().take(1).for_each(|it| self.tell(TemplateEvent::Trouble(it)));
        wake_at.into_iter().min()
    }

    /// `None` unless each file that sets any can be read.
    fn read_variables(&self) -> Option<Variables> {
        let (files, task) = (self.host.task_files(self.alloc, self.task()), self.task());
        let read = self.host.with_environment(self.alloc, &self.work, task, |environment| {
            let mut variables = Variables::new();
            for block in task.templates.iter().filter(|block| block.is_env) {
                variables.extend(set_by(block, &files, environment).ok()??);
            }
            Some(variables)
        });
        read.ok()?
    }

    fn set_variables(&mut self, variables: Variables) {
        self.knows_variables = true;
        self.host.templates.set_variables(self.alloc, &self.task().name, variables);
    }

    /// See [`OwnServices`].
    fn hide_own_restarts(&mut self, findings: &mut Findings) {
        let (alloc, task) = (self.alloc, &self.work.tasks()[self.task]);
        let Some(work) = self.host.templates.latest_work(alloc, &task.name) else { return };
        let restarting = task.templates.iter().zip(&self.sheets);
        let restarting = restarting.filter(|(block, _)| block.on_change == ChangeMode::Restart);
        let of_own_services = |inquiry: &&Inquiry| {
            matches!(inquiry, Inquiry::Service { namespace, .. } | Inquiry::Services { namespace }
                if *namespace == work.slot.job.namespace)
        };
        let asked: BTreeSet<_> =
            restarting.flat_map(|(_, sheet)| &sheet.inquiries).filter(of_own_services).collect();
        if asked.is_empty() {
            return;
        }
        let offers = self.host.describe_services(alloc, &work);
        let offered: Vec<_> = offers.iter().flatten().map(|it| it.registration.clone()).collect();
        if offered.len() == offers.len() {
            self.own_services.keep_only(&offered);
        }
        for (inquiry, finding) in findings.iter_mut().filter(|(it, _)| asked.contains(it)) {
            *finding = match (inquiry, &*finding) {
                (Inquiry::Service { name, .. }, Finding::Service(found)) => {
                    self.own_services.among(found, name, alloc)
                }
                (_, Finding::Services(found)) => self.own_services.in_list(found, &offered),
                _ => continue,
            };
        }
    }

    fn in_setting<T>(
        &mut self,
        mut findings: Findings,
        work: impl FnOnce(&Setting<'_>, &Task, &mut [Sheet]) -> T,
    ) -> Result<T, String> {
        self.hide_own_restarts(&mut findings);
        let (alloc, task) = (self.alloc, &self.work.tasks()[self.task]);
        let (files, namespace) = (self.host.task_files(alloc, task), &self.work.slot.job.namespace);
        let result = self.host.with_environment(alloc, &self.work, task, |environment| {
            work(
                &Setting { alloc, namespace, environment, files, findings: &findings },
                task,
                &mut self.sheets,
            )
        });
        result.map_err(|error| error.to_string())
    }

    fn written(&self) -> Renditions {
        let sheets = self.sheets.iter().enumerate();
        sheets.filter_map(|(index, sheet)| Some((index, sheet.written?))).collect()
    }

    fn tell(&self, event: TemplateEvent) {
        self.host.templates.tell(self.alloc, &self.task().name, event);
    }
}

impl Sheet {
    /// Returns the variables that it sets. A file that an earlier attempt had stays as that left it,
    /// unless there is something new to write or `afresh` is set.
    fn prepare(
        &mut self,
        setting: &Setting<'_>,
        block: &Template,
        afresh: bool,
        is_patient: bool,
    ) -> Result<Variables, Hitch> {
        (self.dealt_with, self.unsettled) = (None, None);
        let path = setting.path("destination", &block.destination)?;
        let variables_in = |text: &[u8]| match block.is_env {
            true => env_file::parse(text).map_err(Hitch::of_job),
            false => Ok(Variables::new()),
        };
        let kept = self.written.and_then(|written| {
            let text = setting.files.read(&path, MAX_KEPT_BYTES).ok()??;
            Some((written, variables_in(&text).ok()?))
        });
        let drafted = match kept {
            Some((_, variables)) if block.once && !afresh => return Ok(variables),
            _ => setting.draft(block, &mut self.inquiries),
        };
        let variables = match (drafted, kept) {
            (Ok(Draft { rendition, .. }), Some((old, variables)))
                if !afresh && stands(old, rendition) =>
            {
                self.written = Some(Rendition { output: old.output, ..rendition });
                variables
            }
            (Ok(Draft { text, rendition }), _) => {
                setting.files.write(&path, &text, access(block))?;
                self.written = Some(rendition);
                variables_in(&text)?
            }
            (Err(hitch @ Hitch::Unanswered), _) if is_patient => return Err(hitch),
            (Err(_), Some((_, variables))) => variables,
            (Err(hitch), None) => return Err(hitch),
        };
        if block.once {
            self.inquiries.clear();
        }
        Ok(variables)
    }

    /// Returns when a change that it holds back will have settled.
    fn follow(
        &mut self,
        setting: &Setting<'_>,
        task: &Task,
        block: &Template,
        quiet: (Duration, Duration),
    ) -> Result<Option<Instant>, Hitch> {
        if self.dealt_with == Some(setting.digest_of(&self.inquiries)) {
            return Ok(None);
        }
        let drafted = setting.draft(block, &mut self.inquiries);
        self.dealt_with = Some(setting.digest_of(&self.inquiries));
        let unsettled = self.unsettled.take();
        let Draft { text, rendition } = drafted?;
        match self.written {
            Some(old) if old.findings == rendition.findings => return Ok(None),
            Some(old) if old.output == rendition.output => {}
            _ => {
                let unsettled = Unsettled::after(unsettled, rendition.findings);
                let settles_at = unsettled.settles_at(quiet);
                if Instant::now() < settles_at {
                    (self.unsettled, self.dealt_with) = (Some(unsettled), None);
                    return Ok(Some(settles_at));
                }
                let path = setting.path("destination", &block.destination)?;
                match is_bound_alone(setting, task, &path) {
                    true => setting.files.write_through(&path, &text, access(block))?,
                    false => setting.files.write(&path, &text, access(block))?,
                }
            }
        }
        self.written = Some(rendition);
        Ok(None)
    }
}

impl Unsettled {
    fn after(earlier: Option<Self>, findings: Digest) -> Self {
        let now = Instant::now();
        match earlier {
            Some(earlier) if earlier.findings == findings => earlier,
            Some(earlier) => Self { findings, last_at: now, ..earlier },
            None => Self { findings, first_at: now, last_at: now },
        }
    }

    fn settles_at(&self, (min, max): (Duration, Duration)) -> Instant {
        (self.last_at + min).min(self.first_at + max)
    }
}

/// Whether a new rendering has nothing new to say.
fn stands(old: Rendition, new: Rendition) -> bool {
    old.output == new.output || (old.findings, old.surroundings) == (new.findings, new.surroundings)
}

fn access(block: &Template) -> Access {
    Access { mode: block.mode, uid: block.uid, gid: block.gid }
}

/// Whether the task's container has this very file mounted, and not just a directory above it.
fn is_bound_alone(setting: &Setting<'_>, task: &Task, path: &str) -> bool {
    let config = task.driver.container().and_then(|it| setting.environment.container(it).ok());
    let Some((config, place)) = config.zip(setting.files.resolve(path).ok()) else { return false };
    let volumes = config.volumes.iter().filter_map(|text| ContainerMount::parse(text, None).ok());
    volumes.chain(config.mounts.iter().cloned()).any(|mount| match mount.source {
        MountSource::Bind { path, .. } => setting.files.resolve(&path).is_ok_and(|it| it == place),
        _ => false,
    })
}
