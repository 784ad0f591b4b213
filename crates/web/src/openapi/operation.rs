//! One route as an operation.

use api::schema::{Described, Shape};
use serde_json::{Map, Value, json};

use super::schemas::Schemas;
use super::{needs, prose};
use crate::access::Need;
use crate::routes::content::Content;
use crate::routes::parameters::*;
use crate::routes::{Handler, OnServer, Route, Topic};

/// So many routes take these that they are written once.
const COMMON: &[Parameter] =
    &[REGION, PRETTY, NAMESPACE, INDEX, WAIT, STALE, FILTER, PER_PAGE, NEXT_TOKEN, REVERSE, PREFIX];

/// What a pattern's `*` is called, by how the pattern starts. Any other is an `id`.
const SUBJECTS: &[(&str, &str)] = &[
    ("job/", "job_id"),
    ("allocation/", "alloc_id"),
    ("client/allocation/", "alloc_id"),
    ("client/fs/", "alloc_id"),
    ("deployment/", "deployment_id"),
    ("evaluation/", "eval_id"),
    ("node/pool/", "name"),
    ("node/", "node_id"),
    ("namespace/", "name"),
    ("var/", "path"),
    ("service/", "service"),
    ("volume/", "volume_id"),
    ("plugin/", "plugin_id"),
    ("acl/policy/", "name"),
    ("acl/role/name/", "name"),
    ("acl/token/", "accessor_id"),
];

pub fn path(route: &Route) -> String {
    let subject = SUBJECTS.iter().find(|(start, _)| route.pattern.starts_with(start));
    let subject = format!("{{{}}}", subject.map_or("id", |(_, name)| name));
    let root = if route.pattern.starts_with(".well-known/") { "/" } else { "/v1/" };
    let rest = route.template.unwrap_or(route.pattern).replace("**", "*").replace('*', &subject);
    format!("{root}{rest}")
}

pub fn describe(route: &Route, topic: &Topic, schemas: &mut Schemas) -> Value {
    let summary = prose(route.docs.iter().copied().take(1));
    let more = prose(route.docs.iter().copied().skip(1));
    let mut operation = json!({
        "operationId": route.id,
        "summary": summary.trim_end_matches('.'),
        "description": format!("{}\n\n{more}", needs::sentence(route.need)).trim_end(),
        "tags": [topic.name],
        "parameters": Vec::from_iter(in_path(route).into_iter().chain(beside_path(route))),
        "responses": responses(route, schemas),
    });
    if let Some(body) = route.body {
        operation["requestBody"] = json!({ "content": media(body, |it| schemas.of_body(it)) });
    }
    if route.need == Need::Nothing {
        operation["security"] = json!([]);
    }
    operation
}

pub fn common_parameters() -> Map<String, Value> {
    COMMON.iter().map(|it| (it.name.to_owned(), parameter(it))).collect()
}

fn in_path(route: &Route) -> Vec<Value> {
    let path = path(route);
    let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let parameter = |name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } });
    names.map(parameter).collect()
}

fn beside_path(route: &Route) -> impl Iterator<Item = Value> {
    parameters(route).into_iter().map(|it| match COMMON.contains(&it) {
        true => json!({ "$ref": format!("#/components/parameters/{}", it.name) }),
        false => parameter(&it),
    })
}

/// Those that the row lists, and then those that follow from the rest of it.
pub fn parameters(route: &Route) -> Vec<Parameter> {
    let by_need: &[_] = if needs::is_namespaced(route.need) { &[NAMESPACE] } else { &[] };
    let by_handler: &[_] = match route.handler {
        Handler::Server(OnServer::Read(..)) => &[INDEX, WAIT, STALE],
        Handler::Server(OnServer::Compute(_) | OnServer::Stream(_)) => &[STALE],
        Handler::Node(_) if !route.pattern.contains('*') => &[NODE_ID],
        _ => &[],
    };
    let by_answer: &[_] = match route.answer {
        Content::Page(_) => &[FILTER, PER_PAGE, NEXT_TOKEN, REVERSE, PRETTY],
        Content::Json(_) | Content::JsonOrText(_) => &[PRETTY],
        _ => &[],
    };
    let mut all = route.parameters.to_vec();
    let derived = [by_need, by_handler, by_answer, &[REGION]].concat();
    let is_listed = |name| route.parameters.iter().any(|own| own.name == name);
    all.extend(derived.into_iter().filter(|it| !is_listed(it.name)));
    all
}

fn parameter(&Parameter { name, about, place, kind }: &Parameter) -> Value {
    let schema = match kind {
        Kind::Flag => json!({ "type": "boolean" }),
        Kind::Number => json!({ "type": "integer", "minimum": 0 }),
        Kind::Text => json!({ "type": "string" }),
        Kind::Texts => json!({ "type": "array", "items": { "type": "string" } }),
        Kind::Word(words) => json!({ "type": "string", "enum": words }),
    };
    json!({
        "name": name,
        "in": if place == Place::Header { "header" } else { "query" },
        "required": place == Place::Required,
        "description": about,
        "schema": schema,
    })
}

fn responses(route: &Route, schemas: &mut Schemas) -> Value {
    let mut responses = json!({ "default": { "$ref": "#/components/responses/Error" } });
    let (status, description) = match route.answer {
        Content::Refused => {
            responses["default"]["description"] = "Tentpeg lacks this feature, and says so.".into();
            return responses;
        }
        Content::Socket { input, output } => {
            let messages = [schemas.of_body(input), schemas.of_answer(output)];
            responses["101"] = json!({
                "description": "A websocket, each of whose messages is JSON.",
                "x-messages": { "fromClient": messages[0], "toClient": messages[1] },
            });
            return responses;
        }
        Content::Gone => ("204", "Done."),
        Content::Empty => ("200", "Done."),
        Content::Page(_) => ("200", "One page of the list."),
        Content::Lines(_) => ("200", "A stream of these, one to a line. `{}` is a heartbeat."),
        Content::Frames => ("200", "A stream of frames, or with `plain` of bytes."),
        _ => ("200", "The answer."),
    };
    let mut response = json!({ "description": description });
    let content = media(route.answer, |it| schemas.of_answer(it));
    for (key, value) in [("headers", headers(route)), ("content", content)] {
        if !value.is_empty() {
            response[key] = value.into();
        }
    }
    responses[status] = response;
    responses
}

fn headers(route: &Route) -> Map<String, Value> {
    let mut headers = Map::new();
    let mut add = |name: &str, kind, about| {
        headers.insert(name.into(), json!({ "description": about, "schema": { "type": kind } }));
    };
    if matches!(route.handler, Handler::Server(OnServer::Read(..))) {
        add("X-Nomad-Index", "integer", "The `index` that waits for the next change.");
    }
    if matches!(route.answer, Content::Page(_)) {
        add("X-Nomad-NextToken", "string", "The `next_token` of the next page, if there is one.");
    }
    headers
}

fn media(content: Content, mut schema: impl FnMut(Shape) -> Value) -> Map<String, Value> {
    let mut as_json = |shape| ("application/json", json!({ "schema": schema(shape) }));
    let text = || ("text/plain", json!({ "schema": { "type": "string" } }));
    let types = match content {
        Content::Json(shape) | Content::Page(shape) | Content::Lines(shape) => vec![as_json(shape)],
        Content::JsonOrText(shape) => vec![as_json(shape), text()],
        Content::Frames => vec![as_json(api::StreamFrame::SHAPE), text()],
        Content::Text => vec![text()],
        Content::Binary => vec![("application/octet-stream", json!({}))],
        Content::Socket { .. } | Content::Empty | Content::Gone | Content::Refused => vec![],
    };
    types.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
