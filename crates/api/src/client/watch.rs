//! A series of blocking queries.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::{Client, Error, Route};

/// How long the server is asked to hold each.
const WAIT: Duration = Duration::from_secs(30);

pub struct Watch<'a, T> {
    client: &'a Client,
    route: Route<T>,
    wait: Duration,
    index: Option<u64>,
}

impl<'a, T: DeserializeOwned> Watch<'a, T> {
    pub(super) fn new(client: &'a Client, route: Route<T>) -> Self {
        Self { client, route, wait: WAIT, index: None }
    }

    /// Gives the value at least this often, changed or not.
    pub fn at_least_every(self, period: Duration) -> Self {
        Self { wait: period.min(WAIT), ..self }
    }

    /// Returns at once the first time, and after that waits for a change.
    pub fn wait(&mut self) -> Result<T, Error> {
        let wait = self.index.map(|_| crate::duration::format(self.wait));
        let route = self.route.clone().with_some("index", self.index).with_some("wait", wait);
        let answer = self.client.read(&route)?;
        // Index 0 would ask the server not to wait.
        self.index = Some(answer.index.max(1));
        Ok(answer.value)
    }
}
