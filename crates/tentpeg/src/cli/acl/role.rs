//! `tentpeg acl role`.

use api::client::routes;
use api::{AclPolicyLink, AclRole};

use super::print;
use crate::cli::format::{self, Fields, row};
use crate::cli::options::{Connection, Style};
use crate::cli::{Outcome, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a role
    #[command(
        after_help = "Example:\n  tentpeg acl role create -name tester -policy qa -policy logs"
    )]
    Create(Terms),
    /// Change a role. Policies are added to those that it has
    Update {
        /// The role's whole ID
        id: String,
        /// Keep nothing of the role but its ID
        #[arg(long)]
        no_merge: bool,
        #[command(flatten)]
        terms: Terms,
    },
    /// Show a role
    Info {
        /// The role's whole ID
        role: String,
        /// Find the role by its name instead
        #[arg(long)]
        by_name: bool,
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// List roles
    List {
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// Delete a role. Tokens that have it lose its policies
    Delete {
        /// The role's whole ID
        id: String,
        #[command(flatten)]
        connection: Connection,
    },
}

#[derive(clap::Args)]
pub struct Terms {
    /// The role's name
    #[arg(long)]
    name: Option<String>,
    /// What the role is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// A policy that the role has. Repeatable
    #[arg(long, value_name = "NAME")]
    policy: Vec<String>,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    connection: Connection,
}

impl Terms {
    fn laid_over(&self, mut role: AclRole) -> AclRole {
        role.name = self.name.clone().unwrap_or(role.name);
        role.description = self.description.clone().unwrap_or(role.description);
        role.policies.extend(self.policy.iter().map(|name| AclPolicyLink { name: name.clone() }));
        role
    }
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Create(terms) => {
                let role = terms.laid_over(AclRole::default());
                print(
                    &terms.style,
                    &terms.connection.client()?.put(&routes::new_acl_role(), &role)?,
                    page,
                )
            }
            Self::Update { id, no_merge, terms } => {
                let (client, route) = (terms.connection.client()?, routes::acl_role(&id));
                let old = if no_merge { AclRole::default() } else { client.get(&route)? };
                print(&terms.style, &client.put(&route, &terms.laid_over(old))?, page)
            }
            Self::Info { role, by_name, style, connection } => {
                let route = if by_name { routes::acl_role_named } else { routes::acl_role };
                style.show(&connection.client()?, &route(&role), |role| Ok(page(&role)))
            }
            Self::List { style, connection } => {
                style.show(&connection.client()?, &routes::acl_roles(), |found| Ok(table(&found)))
            }
            Self::Delete { id, connection } => {
                connection.client()?.delete(&routes::acl_role(&id).untyped())?;
                output::done(format!("ACL role {id} successfully deleted"))
            }
        }
    }
}

fn page(role: &AclRole) -> String {
    Fields::default()
        .and("ID", &role.id)
        .and("Name", &role.name)
        .and("Description", &role.description)
        .and("Policies", policies(role))
        .and("Create Index", role.create_index)
        .and("Modify Index", role.modify_index)
        .render()
}

fn table(roles: &[AclRole]) -> String {
    if roles.is_empty() {
        return "No ACL roles found".to_owned();
    }
    let rows = roles.iter().map(|role| row![role.id, role.name, role.description, policies(role)]);
    format::table("ID|Name|Description|Policies", rows)
}

fn policies(role: &AclRole) -> String {
    Vec::from_iter(role.policies.iter().map(|link| link.name.as_str())).join(",")
}
