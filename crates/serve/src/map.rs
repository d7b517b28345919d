//! What the map's script needs from the server, besides the map.

use std::time::Duration;

use axum::http::header::ACCEPT;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use ibscope_output::map::waiting_page;

/// The header of `/healthz` that tells the script how old the last sweep is, in seconds.
pub(crate) fn age_header(age: Duration) -> [(&'static str, String); 1] {
    [("sweep-age", format!("{:.3}", age.as_secs_f64()))]
}

/// While there is no sweep to show, a browser gets a page that waits for one. Other clients get the
/// reason as text.
pub(crate) async fn let_browsers_wait(request: HeaderMap, response: Response) -> Response {
    let accepted = request.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if response.status() == StatusCode::SERVICE_UNAVAILABLE && accepted.contains("text/html") {
        return (response.status(), Html(waiting_page())).into_response();
    }
    response
}
