//! A state taken apart into the records that it was made of.

use std::sync::Arc;

use super::State;
use crate::stored::{Bootstrap, Fence, Pin, Record, Unheard};

impl State {
    pub(crate) fn records(&self) -> Vec<Record> {
        let mut all = Vec::new();
        all.extend(self.namespaces().cloned().map(Record::Namespace));
        all.extend(self.node_pools().cloned().map(Record::Pool));
        all.extend(self.scheduler_record().map(Record::Scheduler));
        all.extend(self.acl_bootstrap().map(|index| Record::Bootstrap(Bootstrap { index })));
        all.extend(self.acl_policies().cloned().map(Record::Policy));
        all.extend(self.acl_roles().cloned().map(Record::Role));
        all.extend(self.acl_tokens(..).cloned().map(Record::Token));
        all.extend(self.variables().cloned().map(Record::Variable));
        all.extend(self.nodes(..).cloned().map(Record::Node));
        all.extend(self.storage.fenced.iter().map(|&node| Record::Fence(Fence { node })));
        all.extend(self.fleet.unheard.iter().map(|&node| Record::Unheard(Unheard { node })));
        all.extend(self.rejoins.values().cloned().map(Record::Rejoin));
        self.add_work(&mut all);
        self.add_storage(&mut all);
        all
    }

    fn add_work(&self, all: &mut Vec<Record>) {
        for (index, version) in &self.versions {
            all.push(Record::Version(version.job.clone()));
            all.extend(version.submission.clone().map(|text| Record::Submission(*index, text)));
        }
        all.extend(self.jobs.values().filter_map(|job| job.standing.clone()).map(Record::Standing));
        all.extend(self.deployments(..).cloned().map(Record::Deployment));
        all.extend(self.jobs.values().filter_map(|job| job.annals.clone()).map(Record::Annals));
        all.extend(self.evaluations(..).cloned().map(Record::Evaluation));
        all.extend(self.allocations(..).cloned().map(Record::Allocation));
    }

    fn add_storage(&self, all: &mut Vec<Record>) {
        for volume in self.volumes(..) {
            let key = &volume.spec.key;
            all.push(Record::Volume(volume.clone()));
            all.extend(self.volume_attachments(key).cloned().map(Record::Attachment));
            all.extend(self.volume_claims(key).cloned().map(Record::Claim));
            let pins = self.depot().pins(key).cloned();
            all.extend(
                pins.map(|(slot, name)| Record::Pin(Pin { slot, name, volume: key.clone() })),
            );
        }
        all.extend(self.operations(..).cloned().map(Record::Operation));
        if self.has_applied_profiles() {
            all.push(Record::Profiles(self.storage.pools.profiles.clone()));
        }
        all.extend(self.storage.meanings.values().cloned().map(Record::Meaning));
        all.extend(self.providers().map(|it| Record::Provider(Arc::new(it.record.clone()))));
    }
}
