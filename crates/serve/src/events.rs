//! `/api/v1/events`.

use std::path::Path;

use axum::http::StatusCode;
use ibscope_fabric::Target;
use ibscope_history::{Error, EventFilter, History, Swept};
use ibscope_output::JsonStyle;
use serde::Deserialize;

/// How many of the latest events a reply has, unless the client asks, and at most.
const DEFAULT_EVENTS: usize = 1000;
const MAX_EVENTS: usize = 10_000;

/// The query's parameters, which are the options of `ibscope history`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Parameters {
    target: Option<Target>,
    since: Option<String>,
    until: Option<String>,
    kind: Option<String>,
    last: Option<usize>,
}

impl Parameters {
    fn filter(&self) -> Result<EventFilter, String> {
        let kinds = self.kind.iter().flat_map(|kinds| kinds.split(','));
        Ok(EventFilter {
            since: self.since.as_deref().map(EventFilter::parse_since).transpose()?,
            until: self.until.as_deref().map(EventFilter::parse_until).transpose()?,
            kinds: kinds.map(str::parse).collect::<Result<_, _>>()?,
            last: Some(self.last.unwrap_or(DEFAULT_EVENTS).min(MAX_EVENTS)),
        })
    }

    /// The reply as JSON. Without a target, it has the events of the subnet that `swept` shows.
    pub(crate) fn answer(
        &self,
        folder: &Path,
        swept: Option<Swept<'_>>,
    ) -> Result<Vec<u8>, (StatusCode, String)> {
        let filter = self.filter().map_err(|why| (StatusCode::BAD_REQUEST, why))?;
        let target = self.target.as_ref();
        let timeline = History::open(folder).and_then(|history| match swept {
            Some(swept) => history.timeline_of_sweep(swept, target, &filter),
            None => history.timeline(target, &filter),
        });
        let timeline = timeline.map_err(|error| match error {
            Error::Invalid(why) => (StatusCode::NOT_FOUND, why),
            why => (StatusCode::SERVICE_UNAVAILABLE, format!("the history cannot be used: {why}")),
        })?;
        let mut json = Vec::new();
        ibscope_output::history::json(&mut json, JsonStyle::Compact, &timeline)
            .map_err(|why| (StatusCode::INTERNAL_SERVER_ERROR, why.to_string()))?;
        Ok(json)
    }
}
