//! Drives Chromium through chromedriver, by the words that a user sees.

use serde_json::{Value, json};
use testkit::{scratch, wait_for_ok};

use crate::harness::*;

/// WebDriver's codes for keys.
pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";

const DRIVER: &str = "http://127.0.0.1:9515";
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

const FLAGS: &[&str] = &[
    "--headless",
    // Isolated tests run as root, and Chromium's sandbox refuses that.
    "--no-sandbox",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--force-prefers-reduced-motion",
    "--window-size=1280,900",
];

pub struct Browser {
    session: String,
    origin: String,
    _driver: Running,
}

impl Browser {
    /// For the UI at `origin`. Without Chromium, the test is reported as skipped.
    pub fn start(origin: &str) -> Option<Self> {
        let chromium = testkit::program("chromium")?;
        let driver = Program::new(testkit::program("chromedriver")?).start(&["--port=9515"]);
        driver.wait_for_output("started successfully");
        let profile = format!("--user-data-dir={}", scratch().join("chromium").display());
        let blank_start = json!({ "restore_on_startup": 4, "startup_urls": ["about:blank"] });
        let args = [FLAGS, &[&profile]].concat();
        let options =
            json!({ "binary": chromium, "args": args, "prefs": { "session": blank_start } });
        let capabilities = json!({
            "acceptInsecureCerts": true,
            "goog:chromeOptions": options,
            "goog:loggingPrefs": { "browser": "ALL", "performance": "ALL" },
        });
        let wishes = json!({ "capabilities": { "alwaysMatch": capabilities } });
        let opened = post(&format!("{DRIVER}/session"), &wishes).unwrap();
        let session = format!("{DRIVER}/session/{}", opened["sessionId"].as_str().unwrap());
        Some(Self { session, origin: origin.to_owned(), _driver: driver })
    }

    /// Goes on with another agent's UI.
    #[track_caller]
    pub fn turn_to(mut self, origin: &str) -> Self {
        self.command("url", &json!({ "url": "about:blank" }));
        self.audit();
        origin.clone_into(&mut self.origin);
        self
    }

    fn try_command(&self, name: &str, body: &Value) -> Result<Value, String> {
        post(&format!("{}/{name}", self.session), body)
    }

    #[track_caller]
    fn command(&self, name: &str, body: &Value) -> Value {
        self.try_command(name, body).unwrap()
    }

    /// Loads a page afresh, as a bookmark would.
    #[track_caller]
    pub fn open(&self, path: &str) -> &Self {
        self.command("url", &json!({ "url": format!("{}{path}", self.origin) }));
        // A blank tab leaves the focus in the address bar, and a page without it only polls.
        self.command("goog/cdp/execute", &json!({ "cmd": "Page.bringToFront", "params": {} }));
        self
    }

    #[track_caller]
    pub fn reload(&self) -> &Self {
        self.command("refresh", &json!({}));
        self
    }

    /// Opens a tab in front of the others.
    #[track_caller]
    pub fn new_tab(&self) -> &Self {
        let tab = self.command("window/new", &json!({ "type": "tab" }));
        self.command("window", &json!({ "handle": tab["handle"] }));
        self
    }

    #[track_caller]
    pub fn become_a_phone(&self) {
        let params =
            json!({ "width": 375, "height": 740, "deviceScaleFactor": 1, "mobile": false });
        let order = json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": params });
        self.command("goog/cdp/execute", &order);
    }

    /// The value of a JavaScript expression, in which `$` and `$$` find one element and all.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.try_evaluate(expression).unwrap()
    }

    fn try_evaluate(&self, expression: &str) -> Result<Value, String> {
        let script = format!(
            "const $ = (it) => document.querySelector(it);
             const $$ = (it) => [...document.querySelectorAll(it)];
             return {expression};"
        );
        self.try_command("execute/sync", &json!({ "script": script, "args": [] }))
    }

    #[track_caller]
    pub fn waits_until(&self, condition: &str) -> &Self {
        wait_for_ok(condition, || match self.try_evaluate(&format!("Boolean({condition})"))? {
            Value::Bool(true) => Ok(()),
            _ => Err(self.text()?),
        });
        self
    }

    /// Waits until the page has all these texts at once.
    #[track_caller]
    pub fn shows(&self, texts: &[&str]) -> &Self {
        wait_for_ok(&format!("the page shows {texts:?}"), || {
            let text = self.text()?;
            if texts.iter().all(|it| text.contains(it)) { Ok(()) } else { Err(text) }
        });
        self
    }

    #[track_caller]
    pub fn stops_showing(&self, text: &str) -> &Self {
        self.waits_until(&format!("!document.body.innerText.includes({})", json!(text)))
    }

    fn text(&self) -> Result<String, String> {
        Ok(self.try_evaluate("document.body.innerText")?.as_str().unwrap_or_default().to_owned())
    }

    /// The first link, button or option with this label: in the dialog, if one is open.
    #[track_caller]
    pub fn click(&self, label: &str) -> &Self {
        let controls = "[...($('dialog') ?? document).querySelectorAll('a, button, option')]";
        let control = format!("{controls}.find((it) => it.textContent === {})", json!(label));
        self.act_on(&control, "click", &json!({}))
    }

    /// Replaces what a field holds, by typing.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) -> &Self {
        let select_all = "\u{e009}a\u{e000}";
        let keys = json!({ "text": format!("{select_all}{text}") });
        self.act_on(&format!("$({})", json!(selector)), "value", &keys)
    }

    #[track_caller]
    fn act_on(&self, element: &str, action: &str, body: &Value) -> &Self {
        wait_for_ok(&format!("the page has {element}"), || {
            let found = self.try_evaluate(element)?;
            let Some(id) = found[ELEMENT].as_str() else { return Err(self.text()?) };
            self.try_command(&format!("element/{id}/{action}"), body)
        });
        self
    }

    #[track_caller]
    pub fn press(&self, key: &str) -> &Self {
        let strokes = ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": strokes });
        self.command("actions", &json!({ "actions": [keyboard] }));
        self
    }

    /// Checks that no script failed, no policy was broken and no other origin was asked. Returns
    /// each request since the last call, as `METHOD PATH`.
    #[track_caller]
    pub fn audit(&self) -> Vec<String> {
        for entry in self.log("browser") {
            // Chromium logs each request that is refused or unanswered, whatever the page makes of it.
            let message = entry["message"].as_str().unwrap();
            let is_of_api = message.starts_with(&format!("{}/v1/", self.origin));
            let is_refusal = entry["source"] == "network" && is_of_api;
            assert!(is_refusal || message.starts_with("chrome://"), "the console says: {entry:#}");
        }
        let events = self.log("performance").into_iter().map(|entry| {
            serde_json::from_str::<Value>(entry["message"].as_str().unwrap()).unwrap()["message"].take()
        });
        // The browser's own first page makes requests too.
        let requests = events.filter(|event| {
            let page = event["params"]["documentURL"].as_str().unwrap_or_default();
            event["method"] == "Network.requestWillBeSent" && page.starts_with("http")
        });
        let describe = |event: Value| {
            let [method, url] = ["method", "url"].map(|it| &event["params"]["request"][it]);
            let path = url.as_str().unwrap().strip_prefix(&self.origin);
            format!(
                "{} {}",
                method.as_str().unwrap(),
                path.unwrap_or_else(|| panic!("asked {url}"))
            )
        };
        requests.map(describe).collect()
    }

    fn log(&self, kind: &str) -> Vec<Value> {
        serde_json::from_value(self.command("se/log", &json!({ "type": kind }))).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "---- console ----\n{:?}",
                self.try_command("se/log", &json!({ "type": "browser" }))
            );
        }
        let _ = HTTP.delete(&self.session).send();
    }
}

fn post(url: &str, body: &Value) -> Result<Value, String> {
    let response = HTTP.post(url).json(body).send().map_err(|error| format!("{error:?}"))?;
    let is_success = response.status().is_success();
    let value = response.json::<Value>().map_err(|error| format!("{error:?}"))?["value"].take();
    if is_success { Ok(value) } else { Err(value["message"].to_string()) }
}
