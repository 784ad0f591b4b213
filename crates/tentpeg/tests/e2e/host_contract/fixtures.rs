//! The pin and the network of one container. On the kernel, its image comes from a real registry.

use model::{Container, Fixture, FixtureId, JobSpec, NetworkMode};
use reconcile::FixtureAction;
use testimage::{Image, Registry};

use super::*;

/// The task that runs in a container.
pub const CONTAINED: &str = "contained";
const IMAGE: &str = "box:1";
const REGISTRY_PORT: u16 = 5000;

pub fn give_container(spec: &mut JobSpec) {
    let mut container = Container { command: Some("sleep".into()), ..Container::default() };
    container.args = vec!["86400".into()];
    container.image.name = format!("127.0.0.1:{REGISTRY_PORT}/{IMAGE}");
    spec.groups[0].network.mode = NetworkMode::Bridge;
    spec.groups[0].tasks[0].driver = Driver::Docker(Box::new(container));
}

/// It asks for no login. Without what a container needs, the test is reported as skipped.
pub fn start_registry() -> Option<Registry> {
    testkit::program("runc")?;
    let open =
        |config: &mut serde_json::Value| drop(config.as_object_mut().unwrap().remove("auth"));
    let registry = Registry::start_with(REGISTRY_PORT, open)?;
    registry.push(&Image::busybox()?, IMAGE);
    Some(registry)
}

fn both() -> [Fixture; 2] {
    [Fixture::Image(CONTAINED.into()), Fixture::GroupNetwork]
}

impl Story<'_> {
    #[track_caller]
    fn does_to_both(&mut self, action: &FixtureAction) {
        for fixture in both() {
            let id = FixtureId { alloc: self.attempt.alloc, fixture };
            assert_eq!(self.host.perform(&Step::Fixture(id, action.clone())), StepResult::Done);
        }
    }

    fn fixtures_found(&mut self) -> Vec<Fixture> {
        let StepResult::Found(found) = self.host.perform(&Step::Inventory) else { panic!() };
        found.fixtures.into_iter().map(|id| id.fixture).collect()
    }
}

#[test]
fn each_step_can_be_repeated_and_a_release_needs_only_the_hosts_traces() {
    on_both(CONTAINED, |story| {
        let acquire = FixtureAction::Acquire(story.work.clone());
        story.does_to_both(&FixtureAction::Release);
        story.does(Action::MakeDirectory(story.work.clone()));
        story.does_to_both(&acquire);
        story.launches();
        story.comes_to("Running, Populated");
        story.does_to_both(&acquire);

        story.suffers(Mishap::RunDirectoryIsWiped);
        story.suffers(Mishap::AgentRestarts);
        assert_eq!(story.fixtures_found(), both());
        story.comes_to("Unrecorded, Populated");
        story.does(Action::AskToStop(None));
        story.comes_to("Interrupted, Empty");
        story.does(Action::RemoveCgroup);

        story.suffers(Mishap::TaskDirectoryIsRemoved);
        for _ in 0..2 {
            story.does_to_both(&FixtureAction::Release);
            assert_eq!(story.fixtures_found(), []);
        }
    });
}
