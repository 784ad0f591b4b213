//! Serves the web UI's files, which are compiled in.
//!
//! They are the same for everybody and hold nothing of the cluster, so they need no token and pass
//! no guard: a link on another site may lead to a page. What a page then asks of the API is judged
//! as any request is.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use axum::Router;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderMap, HeaderName, StatusCode, Uri};

/// With no policy for trusted types allowed, no string can become markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const SAFEGUARDS: [(HeaderName, &str); 6] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (REFERRER_POLICY, "no-referrer"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    // A browser asks each time, so that it never mixes the files of two releases.
    (CACHE_CONTROL, "no-cache"),
];

macro_rules! files {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../ui/", $name)))),*]
    };
}

const PAGE: &str = "index.html";

/// Each name, with its text. A test holds this to what is in the directory.
const FILES: &[(&str, &str)] = files![
    "index.html",
    "icon.svg",
    "lib/addresses.js",
    "lib/api.js",
    "lib/dom.js",
    "lib/format.js",
    "lib/live.js",
    "lib/presence.js",
    "lib/session.js",
    "lib/tail.js",
    "lib/theme.js",
    "main.js",
    "pages/allocation.js",
    "pages/editor.js",
    "pages/index.js",
    "pages/job.js",
    "pages/jobs.js",
    "pages/node.js",
    "pages/nodes.js",
    "pages/overview.js",
    "pages/sign-in.js",
    "pages/storage.js",
    "pages/volume.js",
    "parts/actions.js",
    "parts/allocations.js",
    "parts/chain.js",
    "parts/concerns.js",
    "parts/deployment.js",
    "parts/dialog.js",
    "parts/diff.js",
    "parts/files.js",
    "parts/icons.js",
    "parts/last-start.js",
    "parts/layout.js",
    "parts/logs.js",
    "parts/meters.js",
    "parts/problems.js",
    "parts/shell.js",
    "parts/status.js",
    "parts/storage.js",
    "parts/table.js",
    "parts/timeline.js",
    "parts/usage.js",
    "style/base.css",
    "style/chain.css",
    "style/controls.css",
    "style/figures.css",
    "style/layout.css",
    "style/shell.css",
];

/// One tag for all the files, as they change together.
static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    FILES.hash(&mut hasher);
    format!("\"{:016x}\"", hasher.finish())
});

/// Adds the UI to an API's router.
pub fn with_ui(api: Router) -> Router {
    let home = get(async || Redirect::temporary("/ui/"));
    let serve = get(async |uri: Uri, headers: HeaderMap| respond(uri.path(), &headers));
    api.route("/", home.clone())
        .route("/ui", home)
        .route("/ui/", serve.clone())
        .route("/ui/{*rest}", serve)
}

/// Every address but a file's gets the one page, whose script reads the address.
fn respond(path: &str, headers: &HeaderMap) -> Response {
    let wanted = path.strip_prefix("/ui/static/").unwrap_or(PAGE);
    let Some((name, text)) = FILES.iter().find(|(name, _)| *name == wanted) else {
        return (StatusCode::NOT_FOUND, SAFEGUARDS, "no such file").into_response();
    };
    let about = [(CONTENT_TYPE, media_type(name)), (ETAG, VERSION.as_str())];
    let mut known = headers.get_all(IF_NONE_MATCH).iter().filter_map(|tags| tags.to_str().ok());
    if known.any(|tags| tags.contains(VERSION.as_str())) {
        return (StatusCode::NOT_MODIFIED, SAFEGUARDS, about).into_response();
    }
    (SAFEGUARDS, about, *text).into_response()
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::Path;

    use super::*;

    #[test]
    fn every_file_that_a_browser_can_use_is_compiled_in() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("ui");
        let (mut paths, mut found) = (vec![root.clone()], BTreeSet::new());
        while let Some(path) = paths.pop() {
            if path.is_dir() {
                paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            } else if !path.extension().is_some_and(|it| it == "ts" || it == "json") {
                found.insert(path.strip_prefix(&root).unwrap().display().to_string());
            }
        }
        assert_eq!(found, FILES.iter().map(|(name, _)| (*name).to_owned()).collect());
    }

    #[test]
    fn a_file_is_sent_unless_the_browser_has_it() {
        let first = respond("/ui/static/main.js", &HeaderMap::new());
        assert_eq!(first.headers()[CONTENT_TYPE], "text/javascript; charset=utf-8");
        let status = |tag| {
            respond("/ui/static/main.js", &HeaderMap::from_iter([(IF_NONE_MATCH, tag)])).status()
        };
        assert_eq!(status(first.headers()[ETAG].clone()), StatusCode::NOT_MODIFIED);
        assert_eq!(status("\"older\"".parse().unwrap()), StatusCode::OK);
    }

    #[test]
    fn any_address_is_the_page_but_that_of_a_missing_file() {
        let page = respond("/ui/jobs/main.js@default/versions", &HeaderMap::new());
        assert_eq!(page.headers()[CONTENT_TYPE], "text/html; charset=utf-8");
        assert_eq!(page.headers()[CONTENT_SECURITY_POLICY], POLICY);
        for path in ["/ui/static/absent.js", "/ui/static/../Cargo.toml", "/ui/static/"] {
            assert_eq!(respond(path, &HeaderMap::new()).status(), StatusCode::NOT_FOUND);
        }
    }
}
