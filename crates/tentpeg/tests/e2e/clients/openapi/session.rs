//! A client that knows an agent only by its OpenAPI document, and keeps what it sends and is sent.

use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::*;

pub const ROOT: &str = "5f0c6f0e-7d53-4c1a-9b57-0d6f3a2e8c11";
const JSON: &str = "application/json";

pub struct Operation {
    pub method: Method,
    pub path: String,
    pub spec: Value,
}

pub struct Session<'a> {
    agent: &'a Agent,
    pub document: Value,
    pub operations: BTreeMap<String, Operation>,
    /// What stands for a path's parameter, by the path up to and with it, or else by its name.
    pub subjects: BTreeMap<&'static str, String>,
    seen: Vec<Value>,
}

impl<'a> Session<'a> {
    pub fn open(agent: &'a Agent) -> Self {
        let document = testkit::wait_for_ok("the agent answers", || agent.try_get("openapi.json"));
        let mut operations = BTreeMap::new();
        for (path, item) in document["paths"].as_object().unwrap() {
            for (method, spec) in item.as_object().unwrap() {
                let method = method.to_uppercase().parse().unwrap();
                let operation = Operation { method, path: path.clone(), spec: spec.clone() };
                operations.insert(spec["operationId"].as_str().unwrap().to_owned(), operation);
            }
        }
        Self { agent, document, operations, subjects: BTreeMap::new(), seen: Vec::new() }
    }

    pub fn name(&mut self, parameter: &'static str, subject: impl Into<Value>) {
        self.subjects.insert(parameter, subject.into().as_str().unwrap().to_owned());
    }

    /// A body of null is none.
    #[track_caller]
    pub fn call(&mut self, id: &str, body: Value) -> Value {
        self.try_call(id, "", body).unwrap()
    }

    /// Fails unless the status and the type of the answer are those of a described success.
    pub fn try_call(&mut self, id: &str, query: &str, body: Value) -> Result<Value, String> {
        let Operation { method, path, spec } = &self.operations[id];
        let target = format!("{}?{query}", self.filled(path));
        let name = format!("{method} {target}");
        let mut request = HTTP.request(method.clone(), self.agent.address() + &target);
        if !body.is_null() {
            request = request.json(&body);
            let schema = &spec["requestBody"]["content"][JSON]["schema"];
            assert!(schema.is_object(), "{name} takes no body");
            self.seen.push(json!({ "request": name, "schema": schema, "value": body }));
        }
        let response = request.header("X-Nomad-Token", ROOT).send().unwrap();
        let status = response.status();
        let Some(described) = spec["responses"].get(status.as_str()) else {
            return Err(format!("{name} answers {status}: {}", response.text().unwrap()));
        };
        let media = response.headers().get("content-type").map(|it| it.to_str().unwrap());
        let content = match media.and_then(|media| media.split(';').next()) {
            None if described.get("content").is_none() => return Ok(Value::Null),
            Some(JSON) if described["content"].get(JSON).is_some() => &described["content"][JSON],
            Some(other) if described["content"].get(other).is_some() => return Ok(Value::Null),
            other => return Err(format!("{name} answers with {other:?}")),
        };
        // A stream may have no end, and may begin with heartbeats.
        let values = serde_json::Deserializer::from_reader(response).into_iter::<Value>();
        let value = values.map(Result::unwrap).find(|it| *it != json!({})).unwrap_or(json!({}));
        self.seen.push(json!({ "request": name, "schema": content["schema"], "value": value }));
        Ok(value)
    }

    fn filled(&self, path: &str) -> String {
        let mut filled = path.to_owned();
        while let Some((start, end)) = filled.find('{').zip(filled.find('}')) {
            let subject =
                self.subjects.get(&filled[..=end]).or(self.subjects.get(&filled[start..=end]));
            let subject = subject.unwrap_or_else(|| panic!("nothing is named for {path}"));
            filled.replace_range(start..=end, subject);
        }
        filled
    }

    /// What real validators find wrong with the document, and with all that has been exchanged.
    pub fn faults(&self, python: Program) -> String {
        let given = json!({ "document": self.document, "seen": self.seen }).to_string();
        python.stdin(&given).run(&["-c", include_str!("check.py")]).succeeds()
    }
}
