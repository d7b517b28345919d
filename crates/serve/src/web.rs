//! TLS and passwords, from a file in the format of Prometheus's `--web.config.file`.

mod file;
mod logins;
#[cfg(test)]
mod tests;
mod tls;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use axum::http::HeaderMap;
use ibscope_core::{Error, Observer, files};
use ibscope_fabric::file::FileError;

use self::file::File;
pub(crate) use self::logins::Logins;
use self::logins::Users;
use self::tls::Tls;

/// What a web configuration asks for. The default is plain HTTP for everybody.
#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) tls: Option<Tls>,
    pub(crate) users: Users,
    pub(crate) headers: HeaderMap,
    admits_anyone: bool,
}

impl Settings {
    /// The files that `text` names are looked for in `folder`.
    fn parse(text: &str, folder: &Path) -> Result<Self, FileError> {
        let file = File::parse(text)?;
        file.refuse_rate_limit()?;
        let headers = file.headers()?;
        let section = file.tls_server_config.unwrap_or_default();
        let tls = Tls::new(&section, folder)?;
        let users = Users::new(file.basic_auth_users.unwrap_or_default())?;
        let needs_certificate = section.client_auth_type.as_deref() == Some(tls::REQUIRED);
        Ok(Self { admits_anyone: users.is_empty() && !needs_certificate, tls, users, headers })
    }

    fn read(path: &Path) -> Result<Self, Error> {
        files::read(path, |text| Self::parse(text, path.parent().unwrap_or(path)))
    }
}

/// A web configuration file. It and its certificates are read again for each connection, so a
/// change needs no restart.
pub struct WebConfig {
    path: PathBuf,
    has_tls: bool,
    had_users: bool,
    /// Why the last connection was refused. The observer has received this.
    problem: Mutex<Option<String>>,
    observer: Arc<dyn Observer>,
}

impl WebConfig {
    /// Reads and checks the file. No error or warning repeats a key or a password.
    pub fn open(path: &Path, observer: Arc<dyn Observer>) -> Result<Self, Error> {
        if path == Path::new("-") || (path.exists() && !path.is_file()) {
            let cause =
                FileError::new("it must be a regular file, because it is read again and again");
            return Err(Error::File { path: path.to_owned(), cause });
        }
        let settings = Settings::read(path)?;
        if settings.admits_anyone {
            let path = files::shown(path);
            observer.warning(&format!(
                "{path} asks for no password and no client certificate, so anyone can read"
            ));
        }
        Ok(Self {
            path: path.to_owned(),
            has_tls: settings.tls.is_some(),
            had_users: !settings.users.is_empty(),
            problem: Mutex::default(),
            observer,
        })
    }

    /// Whether the server speaks HTTPS.
    pub fn has_tls(&self) -> bool {
        self.has_tls
    }

    /// The settings for a new connection. While the file is wrong there are none, because the old
    /// settings might admit someone whom the new file is meant to keep out.
    pub(crate) fn current(&self) -> io::Result<Settings> {
        let outcome = self.read_again();
        let mut problem = self.problem.lock().unwrap_or_else(PoisonError::into_inner);
        if outcome.as_ref().err() != problem.as_ref() {
            *problem = outcome.as_ref().err().cloned();
            match &*problem {
                Some(why) => self.observer.warning(&format!("connections are refused: {why}")),
                None => self.observer.note("Connections are accepted again."),
            }
        }
        outcome.map_err(io::Error::other)
    }

    /// A file that is half written must not open the server to everybody.
    fn read_again(&self) -> Result<Settings, String> {
        let settings = Settings::read(&self.path).map_err(|why| why.to_string())?;
        let change = if settings.tls.is_some() != self.has_tls {
            "turning TLS on or off"
        } else if self.had_users && settings.users.is_empty() {
            "removing the last user"
        } else {
            return Ok(settings);
        };
        Err(format!("{}: {change} needs a restart", files::shown(&self.path)))
    }
}
