use headers::{Authorization, HeaderMapExt};

use super::*;

fn parse(text: &str) -> Result<Settings, String> {
    Settings::parse(text, Path::new("/nowhere")).map_err(|why| why.to_string())
}

#[test]
fn a_file_without_settings_means_plain_http() {
    for text in [
        "",
        "# Nothing yet.\n",
        "tls_server_config:\nbasic_auth_users:\nhttp_server_config:\n",
        "http_server_config: {http2: true}\nrate_limit: {interval: 0, burst: 5}",
    ] {
        let settings = parse(text).unwrap();
        assert!(settings.tls.is_none() && settings.admits_anyone, "{text}");
    }
}

#[test]
fn what_is_wrong_or_unsupported_is_refused_without_quoting_a_secret() {
    let tls = |keys: &str| format!("tls_server_config: {{{keys}}}");
    for (text, reason) in [
        ("\nbasic_auth_user: {a: SECRET}".into(), "line 2: unknown key `basic_auth_user`"),
        ("tls_server_config:\n  key: |\n  SECRET: x".into(), "line 3: unknown key;"),
        ("basic_auth_users:\n  a:SECRET".into(), "line 2: expected lines of the form"),
        ("basic_auth_users:\n  a:SECRET:".into(), "the password of 'a' must be a bcrypt"),
        ("basic_auth_users: {a: SECRET}".into(), "the password of 'a' must be a bcrypt"),
        ("basic_auth_users: {a: x, a: SECRET}".into(), "given twice"),
        (
            "basic_auth_users: {}\nbasic_auth_users: {a: SECRET}".into(),
            "basic_auth_users is given twice",
        ),
        ("basic_auth_users: {a: ''}".into(), "the password of 'a' must be a bcrypt"),
        ("basic_auth_users: {a: \"SECRET}".into(), "not one valid YAML"),
        ("{}\n---\nbasic_auth_users: {a: SECRET}".into(), "not one valid YAML"),
        ("SECRET".into(), "expected keys such as tls_server_config"),
        ("rate_limit: {interval: 1s}".into(), "rate_limit is not supported"),
        ("http_server_config: {headers: {Server: x}}".into(), "headers can set only"),
        ("http_server_config: {headers: {X-Frame-Options: x}}".into(), "deny or sameorigin"),
        (tls("min_version: TLS13"), "lacks cert_file"),
        (tls("min_version: SECRET"), "expected one of `TLS10`"),
        (tls("max_version: TLS11"), "neither TLS12 nor TLS13"),
        (tls("cert_file: a.crt"), "cert_file: /nowhere/a.crt: No such file"),
        (tls("cert_file: '-----BEGIN SECRET'"), "must be the name of a file"),
        (tls("cert: SECRET"), "must have certificates in PEM"),
        (tls("cert: a, cert_file: b"), "not both"),
        (tls("cipher_suites: [TLS_RSA_WITH_AES_128_CBC_SHA]"), "entry 1 of cipher_suites"),
        (tls("curve_preferences: [X25519, CurveP521]"), "entry 2 of curve_preferences"),
        (tls("client_auth_type: RequireAnyClientCert"), "supports only"),
        (tls("client_auth_type: RequireAndVerifyClientCert"), "needs client_ca_file"),
        (tls("client_ca: x"), "needs client_auth_type"),
        (tls("client_allowed_sans: [a]"), "needs client_auth_type"),
    ] {
        let why = parse(&text).err().unwrap();
        assert!(why.contains(reason) && !why.contains("SECRET"), "{text}: {why}");
    }
}

#[test]
fn only_the_current_password_of_a_known_user_is_allowed() {
    let users = |password| {
        let hash = bcrypt::hash(password, 4).unwrap();
        parse(&format!("basic_auth_users:\n  ann: {hash}")).unwrap().users
    };
    let logins = Logins::default();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let allow = |users: &Users, user, password| {
        let mut headers = HeaderMap::new();
        headers.typed_insert(Authorization::basic(user, password));
        runtime.block_on(logins.allow(users, &headers))
    };
    let (old, new) = (users("o:ld"), users("new"));
    for _ in 0..2 {
        assert!(allow(&old, "ann", "o:ld"));
        assert!(!allow(&old, "ann", "") && !allow(&old, "bob", "o:ld"));
    }
    assert!(!allow(&new, "ann", "o:ld") && allow(&new, "ann", "new"));
    assert!(!runtime.block_on(logins.allow(&old, &HeaderMap::new())));
    assert!(runtime.block_on(logins.allow(&Users::default(), &HeaderMap::new())));
}
