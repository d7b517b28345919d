//! Users and their passwords.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::http::HeaderMap;
use bcrypt::HashParts;
use headers::authorization::Basic;
use headers::{Authorization, HeaderMapExt};
use ibscope_fabric::file::FileError;
use ring::digest::{SHA256, digest};
use tokio::task::spawn_blocking;

/// At a higher cost than this, one login would take minutes.
const COSTS: RangeInclusive<u32> = 4..=20;

/// The bcrypt hash of each user's password.
#[derive(Default)]
pub(crate) struct Users(BTreeMap<String, String>);

impl Users {
    pub(super) fn new(hashes: BTreeMap<String, String>) -> Result<Self, FileError> {
        for (user, hash) in &hashes {
            if !hash.parse::<HashParts>().is_ok_and(|parts| COSTS.contains(&parts.get_cost())) {
                // A line of htpasswd that was pasted whole has its hash in the name.
                let user = user.split(':').next().unwrap_or_default();
                return Err(FileError::new(format!(
                    "in basic_auth_users, the password of '{user}' must be a bcrypt hash with a cost \
                     of {} to {}; make one with: htpasswd -nBC 10 NAME",
                    COSTS.start(),
                    COSTS.end()
                )));
            }
        }
        Ok(Self(hashes))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Checks passwords. bcrypt is slow on purpose, so one password is checked at a time, and a right
/// one is remembered. Wrong passwords then cannot delay a scrape.
#[derive(Default)]
pub(crate) struct Logins {
    /// For each user, a digest of the hash and the password that matched it.
    right: Mutex<HashMap<String, Vec<u8>>>,
    turns: Arc<tokio::sync::Mutex<()>>,
}

impl Logins {
    /// Whether a request with these headers may be answered.
    pub(crate) async fn allow(&self, users: &Users, headers: &HeaderMap) -> bool {
        let Some(any_hash) = users.0.values().next() else { return true };
        let Some(login) = headers.typed_get::<Authorization<Basic>>() else { return false };
        let user = login.username();
        let password = login.password().to_owned();
        // An unknown user takes as long as a known one, so the time does not reveal the names.
        let hash = users.0.get(user).unwrap_or(any_hash).clone();
        let proof = digest(&SHA256, format!("{hash}{password}").as_bytes()).as_ref().to_vec();
        let is_known = users.0.contains_key(user);
        if is_known && self.right().get(user) == Some(&proof) {
            return true;
        }
        let turn = self.turns.clone().lock_owned().await;
        let verify = move || {
            let _turn = turn;
            bcrypt::verify(password, &hash)
        };
        let is_right = matches!(spawn_blocking(verify).await, Ok(Ok(true))) && is_known;
        if is_right {
            self.right().insert(user.to_owned(), proof);
        }
        is_right
    }

    fn right(&self) -> MutexGuard<'_, HashMap<String, Vec<u8>>> {
        self.right.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
