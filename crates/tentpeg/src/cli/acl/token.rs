//! `tentpeg acl token`.

use api::client::routes;
use api::{AclRoleLink, AclToken};
use jiff::Timestamp;

use super::print;
use crate::cli::format::{self, Fields, Page, row};
use crate::cli::options::{Connection, Paging, Style};
use crate::cli::{Outcome, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a token, and show its secret this once
    #[command(after_help = "Example:\n  tentpeg acl token create -name ci -policy qa -ttl 8h")]
    Create {
        /// How long the token lasts, such as 8h [default: for ever]
        #[arg(long, value_name = "DURATION")]
        ttl: Option<String>,
        /// Mark the token as global. A cluster is one region, so this changes nothing else
        #[arg(long)]
        global: bool,
        #[command(flatten)]
        terms: Terms,
    },
    /// Change a token. Any policies or roles replace those that it has
    Update {
        /// The token's whole accessor ID
        accessor: String,
        #[command(flatten)]
        terms: Terms,
    },
    /// Show a token
    Info {
        /// The token's whole accessor ID
        accessor: String,
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// Show the token in use
    #[command(name = "self")]
    Own {
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// List tokens
    List {
        #[command(flatten)]
        paging: Paging,
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// Delete a token
    Delete {
        /// The token's whole accessor ID
        accessor: String,
        #[command(flatten)]
        connection: Connection,
    },
}

#[derive(clap::Args)]
pub struct Terms {
    /// The token's name, for people
    #[arg(long)]
    name: Option<String>,
    /// A client token may do what its policies allow, and a management token anything [default: client]
    #[arg(long = "type", value_name = "TYPE", value_parser = ["client", "management"])]
    kind: Option<String>,
    /// A policy that the token has. Repeatable
    #[arg(long, value_name = "NAME")]
    policy: Vec<String>,
    /// A role that the token has. Repeatable
    #[arg(long, value_name = "ID")]
    role_id: Vec<String>,
    /// The same, by the role's name
    #[arg(long, value_name = "NAME")]
    role_name: Vec<String>,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    connection: Connection,
}

impl Terms {
    fn laid_over(&self, mut token: AclToken) -> AclToken {
        token.name = self.name.clone().unwrap_or(token.name);
        token.r#type = self.kind.clone().unwrap_or(token.r#type);
        let by_id = self.role_id.iter().map(|id| (id.clone(), String::new()));
        let by_name = self.role_name.iter().map(|name| (String::new(), name.clone()));
        let roles: Vec<_> =
            by_id.chain(by_name).map(|(id, name)| AclRoleLink { id, name }).collect();
        let keeps_none = token.r#type == "management";
        if keeps_none || !self.policy.is_empty() {
            token.policies = Some(self.policy.clone());
        }
        if keeps_none || !roles.is_empty() {
            token.roles = Some(roles);
        }
        token
    }
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Create { ttl, global, terms } => {
                let (r#type, expiration_ttl) = ("client".to_owned(), ttl.into());
                let token = AclToken { r#type, global, expiration_ttl, ..AclToken::default() };
                let client = terms.connection.client()?;
                print(
                    &terms.style,
                    &client.put(&routes::new_acl_token(), &terms.laid_over(token))?,
                    page,
                )
            }
            Self::Update { accessor, terms } => {
                let (client, route) = (terms.connection.client()?, routes::acl_token(&accessor));
                let token = terms.laid_over(client.get(&route)?);
                print(&terms.style, &client.put(&route, &token)?, page)
            }
            Self::Info { accessor, style, connection } => {
                style.show(&connection.client()?, &routes::acl_token(&accessor), |it| Ok(page(&it)))
            }
            Self::Own { style, connection } => {
                style.show(&connection.client()?, &routes::own_acl_token(), |it| Ok(page(&it)))
            }
            Self::List { paging, style, connection } => {
                let route = paging.apply(routes::acl_tokens());
                style.show(&connection.client()?, &route, |found| Ok(table(&found)))
            }
            Self::Delete { accessor, connection } => {
                connection.client()?.delete(&routes::acl_token(&accessor).untyped())?;
                output::done(format!("Token {accessor} successfully deleted"))
            }
        }
    }
}

pub(super) fn page(token: &AclToken) -> Page {
    let secret = token.secret_id.as_deref().filter(|secret| !secret.is_empty());
    let policies = token.policies.as_ref().map(|names| format!("[{}]", names.join(" ")));
    let head = Fields::default()
        .and("Accessor ID", &token.accessor_id)
        .and("Secret ID", secret.unwrap_or("<not kept>"))
        .and("Name", &token.name)
        .and("Type", &token.r#type)
        .and("Global", token.global)
        .and("Create Time", format::time(token.create_time))
        .and("Expiry Time", token.expiration_time.map_or("<none>".into(), format::time))
        .and("Create Index", token.create_index)
        .and("Modify Index", token.modify_index)
        .and("Policies", policies.as_deref().unwrap_or("n/a"));
    let mut page = Page::new(head.render());
    let roles = token.roles.iter().flatten().map(|role| row![role.id, role.name]);
    page.section("Roles", format::table_if_any("ID|Name", roles));
    page
}

fn table(tokens: &[AclToken]) -> String {
    if tokens.is_empty() {
        return "No tokens found".to_owned();
    }
    let now = Timestamp::now();
    let rows = tokens.iter().map(|token| {
        let has_expired = token.expiration_time.is_some_and(|at| at <= now);
        row![token.name, token.r#type, token.global, token.accessor_id, has_expired]
    });
    format::table("Name|Type|Global|Accessor ID|Expired", rows)
}
