//! `tls_server_config`, as settings of rustls.

use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use ibscope_core::files;
use ibscope_fabric::file::FileError;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, ServerConfig, SupportedCipherSuite};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use webpki::EndEntityCert;

use super::file::{TlsSection, Version};

pub(super) const REQUIRED: &str = "RequireAndVerifyClientCert";
const OPTIONAL: &str = "VerifyClientCertIfGiven";

pub(crate) struct Tls {
    acceptor: TlsAcceptor,
    /// The client's certificate must have one of these names.
    allowed_names: Option<Vec<String>>,
}

impl Tls {
    /// `None` if the section is empty.
    pub(super) fn new(section: &TlsSection, folder: &Path) -> Result<Option<Self>, FileError> {
        if *section == TlsSection::default() {
            return Ok(None);
        }
        let provider = Arc::new(provider(section)?);
        let allowed = section.min_version.unwrap_or(Version::Tls12)
            ..=section.max_version.unwrap_or(Version::Tls13);
        let versions = [(Version::Tls12, &TLS12), (Version::Tls13, &TLS13)].into_iter();
        let versions: Vec<_> =
            versions.filter(|it| allowed.contains(&it.0)).map(|it| it.1).collect();
        let builder = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions)
            .map_err(|_| {
                FileError::new(
                    "min_version, max_version and cipher_suites allow neither TLS12 nor TLS13",
                )
            })?
            .with_client_cert_verifier(client_verifier(section, folder, provider)?);

        let missing = |name| FileError::new(format!("tls_server_config lacks {name}_file"));
        let chain = pem("cert", &section.cert, &section.cert_file, folder)?;
        let chain = certificates("cert", &chain.ok_or_else(|| missing("cert"))?)?;
        let key = pem("key", &section.key, &section.key_file, folder)?;
        let key = PrivateKeyDer::from_pem_slice(key.ok_or_else(|| missing("key"))?.as_bytes())
            .map_err(|_| {
                FileError::new("key_file must have a private key in PEM, without a passphrase")
            })?;
        let mut config = builder.with_single_cert(chain, key).map_err(|why| match why {
            rustls::Error::InconsistentKeys(_) => FileError::new("key_file is not the key of the first certificate in cert_file"),
            why => FileError::new(format!(
                "cert_file and key_file must be X.509 version 3 with an RSA key of 2048 to 4096 bits, \
                 P-256, P-384 or Ed25519: {why}"
            )),
        })?;
        config.ignore_client_order = section.prefer_server_cipher_suites.unwrap_or(true);
        // Each connection has settings of its own, so no session could be resumed.
        config.send_tls13_tickets = 0;
        let allowed_names = section.client_allowed_sans.clone();
        Ok(Some(Self { acceptor: Arc::new(config).into(), allowed_names }))
    }

    /// Makes the handshake, and checks the client's name.
    pub(crate) async fn accept<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
    ) -> io::Result<TlsStream<S>> {
        let stream = self.acceptor.accept(stream).await?;
        if let Some(names) = &self.allowed_names {
            let own = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
            let own = own.and_then(|certificate| EndEntityCert::try_from(certificate).ok());
            if !own.is_some_and(|own| names.iter().any(|name| has_name(&own, name))) {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
        }
        Ok(stream)
    }
}

/// The match is exact, as in Prometheus: a wildcard in the certificate stands only for itself.
fn has_name(certificate: &EndEntityCert<'_>, name: &str) -> bool {
    match name.parse::<IpAddr>() {
        Ok(address) => {
            certificate.verify_is_valid_for_subject_name(&ServerName::from(address)).is_ok()
        }
        Err(_) => {
            certificate.valid_dns_names().chain(certificate.valid_uri_names()).any(|it| it == name)
        }
    }
}

fn provider(section: &TlsSection) -> Result<CryptoProvider, FileError> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds quickly and anywhere"
    )]
    let mut provider = ring::default_provider();
    if let Some(names) = section.cipher_suites.as_ref().filter(|names| !names.is_empty()) {
        let name =
            |suite: &SupportedCipherSuite| format!("{:?}", suite.suite()).replace("TLS13_", "TLS_");
        let known: Vec<_> = provider.cipher_suites.iter().map(|it| (name(it), *it)).collect();
        let chosen = choose("cipher_suites", names, &known)?;
        // The list does not apply to TLS 1.3.
        provider.cipher_suites.retain(|suite| suite.tls13().is_some());
        provider.cipher_suites.extend(chosen.into_iter().filter(|suite| suite.tls13().is_none()));
    }
    if let Some(names) = section.curve_preferences.as_ref().filter(|names| !names.is_empty()) {
        use ring::kx_group::{SECP256R1, SECP384R1, X25519};
        let known = [("X25519", X25519), ("CurveP256", SECP256R1), ("CurveP384", SECP384R1)];
        provider.kx_groups =
            choose("curve_preferences", names, &known.map(|(name, it)| (name.into(), it)))?;
    }
    Ok(provider)
}

fn choose<T: Copy>(
    key: &str,
    names: &[String],
    known: &[(String, T)],
) -> Result<Vec<T>, FileError> {
    let find = |(index, name): (usize, &String)| {
        known.iter().find(|it| it.0 == *name).map(|it| it.1).ok_or_else(|| {
            let known: Vec<_> = known.iter().map(|it| it.0.as_str()).collect();
            FileError::new(format!(
                "entry {} of {key} is not supported; use {}",
                index + 1,
                known.join(", ")
            ))
        })
    };
    names.iter().enumerate().map(find).collect()
}

fn client_verifier(
    section: &TlsSection,
    folder: &Path,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, FileError> {
    let authorities = pem("client_ca", &section.client_ca, &section.client_ca_file, folder)?;
    let kind = section.client_auth_type.as_deref().unwrap_or_default();
    if section.client_allowed_sans.is_some() && kind != REQUIRED {
        return Err(FileError::new(format!(
            "client_allowed_sans needs client_auth_type: {REQUIRED}"
        )));
    }
    if section.client_allowed_sans.iter().flatten().any(|it| it.contains('@') && !it.contains(':'))
    {
        let why =
            "client_allowed_sans supports host names, IP addresses and URIs, but no e-mail address";
        return Err(FileError::new(why));
    }
    let authorities = match (kind, authorities) {
        ("" | "NoClientCert", None) => return Ok(WebPkiClientVerifier::no_client_auth()),
        (REQUIRED | OPTIONAL, Some(authorities)) => Ok(authorities),
        ("" | "NoClientCert", Some(_)) => {
            Err(format!("client_ca_file needs client_auth_type: {REQUIRED}"))
        }
        (REQUIRED | OPTIONAL, None) => {
            Err(format!("client_auth_type: {kind} needs client_ca_file"))
        }
        _ => Err(format!("client_auth_type supports only NoClientCert, {OPTIONAL} and {REQUIRED}")),
    };
    let mut roots = RootCertStore::empty();
    for certificate in certificates("client_ca", &authorities.map_err(FileError::new)?)? {
        roots.add(certificate).map_err(|why| FileError::new(format!("client_ca_file: {why}")))?;
    }
    let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
    let builder = if kind == OPTIONAL { builder.allow_unauthenticated() } else { builder };
    builder.build().map_err(|why| FileError::new(format!("client_ca_file: {why}")))
}

/// The text of the setting `name`, or of the file that `name_file` names.
fn pem(
    name: &str,
    text: &Option<String>,
    file: &Option<String>,
    folder: &Path,
) -> Result<Option<String>, FileError> {
    let [text, file] = [text, file].map(|it| it.as_deref().filter(|it| !it.is_empty()));
    let why = match (text, file) {
        (text, None) => return Ok(text.map(String::from)),
        (Some(_), Some(_)) => format!("give {name} or {name}_file, not both"),
        // The error of opening it would print the key.
        (None, Some(file)) if file.contains('\n') || file.contains("-----") => {
            format!("{name}_file must be the name of a file; PEM text belongs in {name}")
        }
        (None, Some(file)) => {
            let path = folder.join(file);
            if path.exists() && !path.is_file() {
                format!("{name}_file: {} is not a regular file", files::shown(&path))
            } else {
                let read = files::read(&path, |text| Ok(Some(text.to_owned())));
                return read.map_err(|why| FileError::new(format!("{name}_file: {why}")));
            }
        }
    };
    Err(FileError::new(why))
}

fn certificates(name: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>, FileError> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    (all.ok().filter(|all| !all.is_empty()))
        .ok_or_else(|| FileError::new(format!("{name}_file must have certificates in PEM")))
}
