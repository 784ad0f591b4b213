//! Commands on namespaces and node pools.

use std::sync::Arc;

use model::{Meta, Namespace, NamespaceName, NodePool, PoolName};

use super::Core;
use crate::limits::{self, MAX_DESCRIPTION_BYTES};
use crate::stored::{Key, Record};
use crate::{JobStatus, JobView, Rejection, admit};

impl Core {
    pub(super) fn make_built_ins(&mut self) {
        let name = NamespaceName::default();
        if self.state().namespace(&name).is_none() {
            self.write_namespace(name, "Default shared namespace".into(), Meta::new());
        }
        for (name, description) in [
            (PoolName::ALL.into(), "Node pool with all nodes in the cluster."),
            (PoolName::default(), "Default node pool."),
        ] {
            if self.state().node_pool(&name).is_none() {
                self.write_node_pool(name, description.into(), Meta::new());
            }
        }
    }

    pub(super) fn put_namespace(
        &mut self,
        name: NamespaceName,
        description: String,
        meta: Meta,
    ) -> Result<(), Rejection> {
        admit::check_name("namespace", &name, "-")?;
        let bytes = limits::size(&(&description, &meta));
        limits::check(format!("namespace {name:?}"), bytes, MAX_DESCRIPTION_BYTES)?;
        self.write_namespace(name, description, meta);
        Ok(())
    }

    /// Its dead jobs go with it, as nothing may bring a job to life in a namespace that is gone.
    pub(super) fn delete_namespace(&mut self, name: NamespaceName) -> Result<(), Rejection> {
        let what = format!("namespace {name:?}");
        let state = self.state().clone();
        if name == NamespaceName::default() {
            return Err(Rejection::BuiltIn { what });
        }
        if state.namespace(&name).is_none() {
            return Err(Rejection::NamespaceNotFound { name });
        }
        let volume = state.volumes_in(&name, "").next();
        let volume = volume.map(|volume| format!("volume {:?}", volume.spec.key.id));
        let reservation = || {
            Some(format!("a reservation at {}", state.name_provider(state.reserved_for(&name)?)))
        };
        let variable = state.variables_in(&name, "").next().map(|_| "a variable".to_owned());
        let job = first_live(state.jobs_in(&name, ""));
        if let Some(user) = job.or(volume).or(variable).or_else(reservation) {
            return Err(Rejection::InUse { what, user });
        }
        state.jobs_in(&name, "").for_each(|view| self.remove_job(&view.job.spec.key));
        self.step(1).delete(&Key::Namespace(name));
        Ok(())
    }

    pub(super) fn put_node_pool(
        &mut self,
        name: PoolName,
        description: String,
        meta: Meta,
    ) -> Result<(), Rejection> {
        admit::check_name("node pool", &name, "-_")?;
        let what = changeable_pool(&name)?;
        limits::check(what, limits::size(&(&description, &meta)), MAX_DESCRIPTION_BYTES)?;
        self.write_node_pool(name, description, meta);
        Ok(())
    }

    pub(super) fn delete_node_pool(&mut self, name: PoolName) -> Result<(), Rejection> {
        let what = changeable_pool(&name)?;
        let state = self.state();
        if state.node_pool(&name).is_none() {
            return Err(Rejection::PoolNotFound { name });
        }
        let node = state.nodes(..).find(|node| node.info.pool == name);
        let job = || first_live(state.jobs(..).filter(|view| view.job.spec.node_pool == name));
        if let Some(user) = node.map(|node| format!("node {}", node.info.id)).or_else(job) {
            return Err(Rejection::InUse { what, user });
        }
        self.step(1).delete(&Key::Pool(name));
        Ok(())
    }

    pub(super) fn write_node_pool(&mut self, name: PoolName, description: String, meta: Meta) {
        let old = self.state().node_pool(&name).map(|pool| pool.stamps);
        let mut step = self.step(1);
        let stamps = step.stamps(old);
        step.put(Record::Pool(Arc::new(NodePool { name, description, meta, stamps })));
    }

    fn write_namespace(&mut self, name: NamespaceName, description: String, meta: Meta) {
        let old = self.state().namespace(&name).map(|namespace| namespace.stamps);
        let mut step = self.step(1);
        let stamps = step.stamps(old);
        step.put(Record::Namespace(Arc::new(Namespace { name, description, meta, stamps })));
    }
}

/// How to refer to a pool, unless it is built in.
fn changeable_pool(name: &PoolName) -> Result<String, Rejection> {
    let what = format!("node pool {name:?}");
    let is_built_in = name.as_str() == PoolName::ALL || *name == PoolName::default();
    if is_built_in { Err(Rejection::BuiltIn { what }) } else { Ok(what) }
}

fn first_live<'a>(mut jobs: impl Iterator<Item = JobView<'a>>) -> Option<String> {
    let live = jobs.find(|view| view.status() != JobStatus::Dead)?;
    Some(format!("job {:?}", live.job.spec.key.id))
}
