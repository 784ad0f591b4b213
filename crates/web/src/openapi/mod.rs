//! The OpenAPI description, written from the table of routes and the shapes of the wire types.

mod needs;
mod operation;
mod schemas;
#[cfg(test)]
mod tests;

use axum::response::Response;
use serde_json::{Map, Value, json};

use self::schemas::Schemas;
use crate::error::Result;
use crate::request::Request;
use crate::routes::TOPICS;

const INTRODUCTION: &str = "\
Tentpeg serves the HTTP API of Nomad, and some routes of its own. Ask any agent.

`POST` works wherever `PUT` does. In a request, a field that is null or absent has its default. \
A later release may add fields to any answer.

What an operation needs of a token applies only where ACLs are enabled. A request with no token is \
judged by the `anonymous` policy.";

pub fn serve(request: &Request) -> Result<Response> {
    request.json(&document())
}

/// The same for every agent of one release.
pub fn document() -> Value {
    let (mut paths, mut schemas) = (Map::new(), Schemas::default());
    for topic in TOPICS {
        for route in topic.routes {
            let item = paths.entry(operation::path(route)).or_insert(Value::Null);
            let method = route.verb.method().as_str().to_lowercase();
            item[method] = operation::describe(route, topic, &mut schemas);
        }
    }
    let tags = TOPICS.iter().map(|topic| json!({ "name": topic.name, "description": topic.about }));
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Tentpeg", "version": model::VERSION, "description": INTRODUCTION },
        "tags": Vec::from_iter(tags),
        "security": [{ "token": [] }, { "bearer": [] }, {}],
        "paths": paths,
        "components": {
            "schemas": schemas.definitions(),
            "parameters": operation::common_parameters(),
            "responses": {
                "Error": {
                    "description": "What went wrong, in words.",
                    "content": { "text/plain": { "schema": { "type": "string" } } },
                },
            },
            "securitySchemes": {
                "token": { "type": "apiKey", "in": "header", "name": "X-Nomad-Token" },
                "bearer": { "type": "http", "scheme": "bearer" },
            },
        },
    })
}

/// Lines of a doc comment as Markdown, without rustdoc's links.
fn prose<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(lines.map(str::trim)).join("\n").replace("[`", "`").replace("`]", "`")
}
