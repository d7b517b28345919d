//! The keys of the file, as Prometheus's exporter-toolkit defines them.

use std::collections::BTreeMap;

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use ibscope_fabric::file::FileError;
use serde::Deserialize;

/// Real files, even with certificates in them, are a hundredth of this.
const MAX_BYTES: usize = 1 << 20;

/// The headers that can be set, each with its allowed values, or with none if any value will do.
const HEADERS: [(&str, &[&str]); 5] = [
    ("Content-Security-Policy", &[]),
    ("Strict-Transport-Security", &[]),
    ("X-Content-Type-Options", &["nosniff"]),
    ("X-Frame-Options", &["deny", "sameorigin"]),
    ("X-XSS-Protection", &[]),
];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "keys such as tls_server_config")]
pub(super) struct File {
    pub(super) tls_server_config: Option<TlsSection>,
    http_server_config: Option<HttpSection>,
    pub(super) basic_auth_users: Option<BTreeMap<String, String>>,
    rate_limit: Option<RateLimit>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "keys such as cert_file")]
pub(super) struct TlsSection {
    pub(super) cert: Option<String>,
    pub(super) cert_file: Option<String>,
    pub(super) key: Option<String>,
    pub(super) key_file: Option<String>,
    pub(super) client_ca: Option<String>,
    pub(super) client_ca_file: Option<String>,
    pub(super) client_auth_type: Option<String>,
    pub(super) client_allowed_sans: Option<Vec<String>>,
    pub(super) min_version: Option<Version>,
    pub(super) max_version: Option<Version>,
    pub(super) cipher_suites: Option<Vec<String>>,
    pub(super) prefer_server_cipher_suites: Option<bool>,
    pub(super) curve_preferences: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Version {
    Tls10,
    Tls11,
    Tls12,
    Tls13,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "the keys http2 and headers")]
struct HttpSection {
    /// It only allows HTTP/2, and every client can also use HTTP/1.1.
    #[serde(rename = "http2")]
    _http2: Option<bool>,
    headers: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "the keys interval and burst")]
struct RateLimit {
    interval: Option<String>,
    #[serde(rename = "burst")]
    _burst: Option<i64>,
}

impl File {
    pub(super) fn parse(text: &str) -> Result<Self, FileError> {
        if text.len() > MAX_BYTES {
            return Err(FileError::new("it is larger than the limit of 1 MiB"));
        }
        let file: Option<Self> = yaml_serde::from_str(text).map_err(without_secrets)?;
        // Only this type notices a user or a header that is given twice.
        yaml_serde::from_str::<yaml_serde::Value>(text).map_err(without_secrets)?;
        Ok(file.unwrap_or_default())
    }

    pub(super) fn refuse_rate_limit(&self) -> Result<(), FileError> {
        match self.rate_limit.as_ref().and_then(|limit| limit.interval.as_deref()) {
            None | Some("0" | "0s") => Ok(()),
            Some(_) => Err(FileError::new("rate_limit is not supported; remove it")),
        }
    }

    pub(super) fn headers(&self) -> Result<HeaderMap, FileError> {
        let mut headers = HeaderMap::new();
        let given = self.http_server_config.iter().flat_map(|section| &section.headers).flatten();
        for (name, value) in given.filter(|(_, value)| !value.is_empty()) {
            let Some((name, allowed)) = HEADERS.iter().find(|(known, _)| known == name) else {
                let known = HEADERS.map(|(name, _)| name).join(", ");
                return Err(FileError::new(format!("headers can set only {known}")));
            };
            if !allowed.is_empty() && !allowed.contains(&value.as_str()) {
                return Err(FileError::new(format!("{name} must be {}", allowed.join(" or "))));
            }
            let value = HeaderValue::try_from(value.trim())
                .map_err(|_| FileError::new(format!("{name} must be one line of text")))?;
            headers.insert(HeaderName::try_from(*name).map_err(FileError::new)?, value);
        }
        Ok(headers)
    }
}

/// The parser's messages quote the file, which has keys and password hashes. So this keeps only the
/// line, what was expected, and an unknown key that looks like the name of a setting.
fn without_secrets(error: yaml_serde::Error) -> FileError {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(before, _)| before);
    let expected = message.rsplit_once(", expected ").map_or("", |(_, expected)| expected);
    let why = if let Some((_, rest)) = message.split_once("unknown field `") {
        let key = rest.split('`').next().unwrap_or_default();
        let is_name = key.len() <= 32 && key.chars().all(|it| it.is_ascii_lowercase() || it == '_');
        format!(
            "unknown key{}; expected {expected}",
            if is_name { format!(" `{key}`") } else { String::new() }
        )
    } else if let Some((_, rest)) = message.split_once("duplicate field `") {
        // The parser gives the line on which the section starts, and not the key's line.
        let key = rest.split('`').next().unwrap_or_default();
        return FileError::new(format!("{key} is given twice; keep one, with all its entries"));
    } else if message.contains("duplicate ") {
        "a key is given twice".into()
    } else if expected == "a map" {
        "expected lines of the form `name: value`, with a space after the colon".into()
    } else if expected.is_empty() {
        "this is not one valid YAML document; check the indentation and the quotes".into()
    } else {
        format!("expected {expected}")
    };
    match error.location() {
        Some(location) => FileError::at_line(location.line(), why),
        None => FileError::new(why),
    }
}
