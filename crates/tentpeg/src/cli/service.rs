//! `tentpeg service`.

use api::client::routes;
use api::{ServiceList, ServiceRegistration};

use super::format::{Detail, Fields, Table, row, table};
use super::options::{Connection, Paging, Style};
use super::{Outcome, output};

const NONE_FOUND: &str = "No service registrations found";

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the services in the catalog, with their tags
    #[command(after_help = "Example:\n  tentpeg service list -namespace '*'")]
    List {
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// Show every instance of a service, with its address and health
    #[command(
        after_help = "Examples:\n  tentpeg service info web\n  tentpeg service info -filter 'Health == passing' web"
    )]
    Info {
        /// The service's name
        service: String,
        #[command(flatten)]
        paging: Paging,
        #[command(flatten)]
        detail: Detail,
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// Take one instance out of the catalog, until its task restarts
    #[command(
        after_help = "Example:\n  tentpeg service delete web _nomad-task-641d5492-...-web-http"
    )]
    Delete {
        /// The service's name
        service: String,
        /// The instance's ID, as "service info -verbose" shows it
        id: String,
        #[command(flatten)]
        connection: Connection,
    },
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::List { style, connection } => {
                let client = connection.client()?;
                let of_all = client.namespace() == Some("*");
                style.show(&client, &routes::services(), |lists| Ok(names(&lists, of_all)))
            }
            Self::Info { service, paging, detail, style, connection } => {
                let route = paging.apply(routes::service(&service).with("all", true));
                style.show(&connection.client()?, &route, |found| Ok(instances(&found, detail)))
            }
            Self::Delete { service, id, connection } => {
                connection.client()?.delete(&routes::service_instance(&service, &id))?;
                output::done("Successfully deleted service registration")
            }
        }
    }
}

fn names(lists: &[ServiceList], of_all: bool) -> String {
    if lists.is_empty() {
        return NONE_FOUND.to_owned();
    }
    let rows = lists.iter().flat_map(|list| {
        list.services.iter().map(|it| row![it.service_name, list.namespace, tags(&it.tags)])
    });
    Table::new("Service Name|Namespace|Tags", rows).show_if(of_all, "Namespace").render()
}

fn instances(found: &[ServiceRegistration], detail: Detail) -> String {
    if found.is_empty() {
        return NONE_FOUND.to_owned();
    }
    if detail.verbose {
        return found.iter().map(in_full).collect::<Vec<_>>().join("\n\n");
    }
    let rows = found.iter().map(|it| {
        let (node, alloc) = (detail.id(&it.node_id), detail.id(&it.alloc_id));
        row![it.job_id, address(it), tags(&it.tags), node, alloc, it.health]
    });
    table("Job ID|Address|Tags|Node ID|Alloc ID|Health", rows)
}

fn in_full(instance: &ServiceRegistration) -> String {
    let meta: Vec<_> = instance.meta.iter().map(|(key, value)| format!("{key}={value}")).collect();
    Fields::default()
        .and("ID", &instance.id)
        .and("Service Name", &instance.service_name)
        .and("Namespace", &instance.namespace)
        .and("Job ID", &instance.job_id)
        .and("Alloc ID", &instance.alloc_id)
        .and("Node ID", &instance.node_id)
        .and("Datacenter", &instance.datacenter)
        .and("Address", address(instance))
        .and("Tags", tags(&instance.tags))
        .and_some("Meta", (!meta.is_empty()).then(|| tags(&meta)))
        .and("Health", &instance.health)
        .render()
}

fn address(ServiceRegistration { address, port, .. }: &ServiceRegistration) -> String {
    match port {
        0 => address.clone(),
        _ if address.contains(':') => format!("[{address}]:{port}"),
        _ => format!("{address}:{port}"),
    }
}

fn tags(tags: &[String]) -> String {
    format!("[{}]", tags.join(","))
}
