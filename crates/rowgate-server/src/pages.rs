//! Serves the web interface, whose files are embedded in the binary.

use axum::{Router, http::header, routing::get};

/// The `Content-Security-Policy` header of the pages. Inline styles are allowed because a report
/// embeds its own, and its frame inherits this policy.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; \
    style-src 'self' 'unsafe-inline'; connect-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// Expands to the URL path and the contents of each named file in `assets/`.
macro_rules! embed_assets {
    ($($name:literal),* $(,)?) => {
        &[$((concat!("/assets/", $name), include_str!(concat!("../assets/", $name)))),*]
    };
}

const ASSETS: &[(&str, &str)] = embed_assets![
    "app.css",
    "icon.svg",
    "app.js",
    "api.js",
    "dom.js",
    "charts.js",
    "graph.js",
    "checker.js",
    "editor.js",
    "overview.js",
    "lists.js",
    "subject.js",
    "run.js",
    "validation.js",
];

/// Builds the routes of the index page and its assets.
pub fn build_router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let index_headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    let index_page = include_str!("../assets/index.html");

    let mut router = Router::new().route("/", get((index_headers, index_page)));
    for &(path, contents) in ASSETS {
        let headers = [(header::CONTENT_TYPE, get_content_type(path))];
        router = router.route(path, get((headers, contents)));
    }
    router
}

fn get_content_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
