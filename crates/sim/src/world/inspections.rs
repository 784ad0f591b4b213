//! Answers a node's looks at its services.

use std::net::{IpAddr, Ipv4Addr};

use model::{AllocId, Fixture, Health};
use reconcile::{Event, Inspection, Reading, Resolver, offers};

use super::{AgentDue, World};
use crate::workload;

/// The jobs of a run have no references, and name their services' addresses.
struct Literal;

impl Resolver for Literal {
    fn interpolate(&self, text: &str) -> Result<String, String> {
        Ok(text.to_owned())
    }

    fn addresses(&self, _: &Fixture) -> Result<Vec<IpAddr>, String> {
        Ok(vec![self.node_address()])
    }

    fn node_address(&self) -> IpAddr {
        Ipv4Addr::LOCALHOST.into()
    }
}

impl World {
    pub(super) fn begin_inspection(&mut self, node: usize, inspection: Inspection) {
        self.after_ms(0, 50, self.for_agent(node, AgentDue::Inspect(Box::new(inspection))));
    }

    pub(super) fn inspect(&mut self, node: usize, inspection: Inspection) {
        let event = match inspection {
            Inspection::Describe(id, work) => {
                Event::Described(id, offers(id, &work, |_| Ok(Literal)))
            }
            Inspection::Check { run, .. } => {
                let health = Some(self.health_of(node, run.alloc));
                Event::Checked(run, Reading { health, output: String::new(), status_code: None })
            }
        };
        self.tell(node, event);
    }

    fn health_of(&self, node: usize, alloc: AllocId) -> Health {
        let mut running = self.machines[node].host.running();
        let main = running.find(|it| it.alloc == alloc && it.task.as_str() == "main");
        match main.and_then(|attempt| self.checker.work_of(attempt)) {
            Some(work) if !workload::is_sick(&work.job.spec) => Health::Passing,
            _ => Health::Critical,
        }
    }
}
