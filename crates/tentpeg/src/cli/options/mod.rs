//! Flags that many commands share.

mod trust;

use anyhow::Result;
use api::client::{self, Client, Route, Settings};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::template::{self, Template};
use super::{Outcome, output};

const GENERAL: &str = "General options";

/// Which agent to ask, and as whom.
#[derive(clap::Args)]
pub struct Connection {
    /// The agent, as http[s]://HOST:PORT or unix://PATH [default: http://127.0.0.1:4646]
    #[arg(long, env = "NOMAD_ADDR", hide_env_values = true, help_heading = GENERAL)]
    address: Option<String>,
    /// The namespace of jobs, allocations and volumes. In reads, "*" is all of them [env: NOMAD_NAMESPACE]
    #[arg(long, help_heading = GENERAL)]
    namespace: Option<String>,
    /// The region to ask [default: the agent's own]
    #[arg(long, env = "NOMAD_REGION", hide_env_values = true, help_heading = GENERAL)]
    region: Option<String>,
    /// The secret of an ACL token
    #[arg(long, env = "NOMAD_TOKEN", hide_env_values = true, help_heading = GENERAL)]
    token: Option<String>,
    #[command(flatten)]
    tls: trust::Trust,
    // Scripts written for Nomad pass these. No command's output has colour.
    #[arg(long = "no-color", alias = "force-color", hide = true)]
    _color: bool,
}

impl Connection {
    pub fn client(&self) -> Result<Client> {
        Ok(Client::new(self.settings()?)?)
    }

    pub fn has_namespace_flag(&self) -> bool {
        self.namespace.as_ref().is_some_and(|name| !name.is_empty())
    }

    pub fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            address: given(&self.address).as_deref().unwrap_or(client::DEFAULT_ADDRESS).parse()?,
            namespace: given(&self.namespace.clone().or(std::env::var("NOMAD_NAMESPACE").ok())),
            region: given(&self.region),
            token: given(&self.token),
            tls: self.tls.settings(),
        })
    }
}

/// A flag or a variable that is empty counts as unset.
pub fn given(value: &Option<String>) -> Option<String> {
    value.clone().filter(|value| !value.is_empty())
}

/// The choice between text for people and JSON for programs.
#[derive(Default, clap::Args)]
pub struct Style {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print that JSON through a Go template, such as '{{range .}}{{println .ID}}{{end}}'
    #[arg(long = "t", value_name = "TEMPLATE")]
    template: Option<Template>,
}

impl Style {
    pub fn is_for_programs(&self) -> bool {
        self.json || self.template.is_some()
    }

    /// Ends a command by printing `data` through the template, or else as JSON.
    pub fn print(&self, data: &impl Serialize) -> Outcome {
        template::print(self.template.as_ref(), data)
    }

    /// Prints what a route answers: whole as JSON, or else as `text` lays it out.
    pub fn show<T: DeserializeOwned, S: AsRef<str>>(
        &self,
        client: &Client,
        route: &Route<T>,
        text: impl FnOnce(T) -> Result<S>,
    ) -> Outcome {
        if self.is_for_programs() {
            return self.show_whole(client, &route.untyped());
        }
        let answer = client.read(route)?;
        output::say(text(answer.value)?)?;
        output::end_page(answer.next_token)
    }

    fn show_whole(&self, client: &Client, route: &Route<Value>) -> Outcome {
        let answer = client.read(route)?;
        self.print(&answer.value)?;
        output::end_page(answer.next_token)
    }
}

/// Which part of a list to ask for.
#[derive(Default, clap::Args)]
pub struct Paging {
    /// List only what matches this expression
    #[arg(long, value_name = "EXPRESSION")]
    filter: Option<String>,
    /// List at most this many
    #[arg(long, value_name = "COUNT")]
    per_page: Option<u32>,
    /// Start where an earlier page ended
    #[arg(long, value_name = "TOKEN")]
    page_token: Option<String>,
}

impl Paging {
    pub fn is_asked(&self) -> bool {
        self.per_page.is_some() || self.page_token.is_some()
    }

    pub fn apply<T>(&self, route: Route<T>) -> Route<T> {
        route
            .with_some("filter", self.filter.as_ref())
            .with_some("per_page", self.per_page)
            .with_some("next_token", self.page_token.as_ref())
    }
}
