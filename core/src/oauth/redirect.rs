//! Where a client may have its code sent.

use url::{Host, Url};

const MAX_BYTES: usize = 1024;

/// A browser would run these, read them itself or send them unprotected. Any other scheme belongs to some app.
const BROWSERS_OWN: [&str; 12] = [
    "about",
    "blob",
    "data",
    "file",
    "filesystem",
    "ftp",
    "intent",
    "javascript",
    "vbscript",
    "view-source",
    "ws",
    "wss",
];

pub(super) fn is_allowed(uri: &str) -> bool {
    let is_plain = uri.len() <= MAX_BYTES && uri.bytes().all(|byte| byte.is_ascii_graphic());
    let is_safe = |url: Url| {
        let has_user = !url.username().is_empty() || url.password().is_some();
        let is_protected = url.scheme() != "http" || is_loopback(&url);
        url.fragment().is_none() && !has_user && is_protected && !BROWSERS_OWN.contains(&url.scheme())
    };
    is_plain && Url::parse(uri).is_ok_and(is_safe)
}

/// They must be the same text, but for the port of a loopback URI: RFC 8252, section 7.3.
pub(super) fn matches(registered: &str, asked: &str) -> bool {
    let without_port = |uri: &str| {
        let url = Url::parse(uri).ok().filter(is_loopback)?;
        Some(url.port().map_or_else(|| uri.to_owned(), |port| uri.replacen(&format!(":{port}"), "", 1)))
    };
    registered == asked
        || (is_allowed(asked) && without_port(asked).is_some_and(|bare| Some(bare) == without_port(registered)))
}

pub(super) fn is_loopback(url: &Url) -> bool {
    url.scheme() == "http"
        && match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allows_https_loopback_and_apps_alone() {
        for uri in
            ["https://a.example/cb?x=1", "http://localhost:7/cb", "http://[::1]/cb", "cursor://app/cb", "com.a.b:/cb"]
        {
            assert!(is_allowed(uri), "{uri}");
        }
        let others =
            ["http://a.example/", "http://localhost.a.example/", "https://a.example/#", "https://u@a.example/"];
        for uri in others.into_iter().chain(["JavaScript:alert(1)", "data:,x", "/cb", "https://a.example/a b", ""]) {
            assert!(!is_allowed(uri), "{uri}");
        }
    }

    #[test]
    fn matches_exactly_but_for_a_loopback_port() {
        assert!(matches("http://localhost/cb", "http://localhost:4711/cb"));
        assert!(matches("http://127.0.0.1:33418/", "http://127.0.0.1:4711/"));
        assert!(matches("http://[::1]/cb", "http://[::1]:4711/cb"));
        for (registered, asked) in [
            ("http://localhost/cb", "http://127.0.0.1:2/cb"),
            ("http://localhost/cb", "http://localhost:2/cb/"),
            ("https://a.example/cb", "https://a.example:2/cb"),
            ("https://a.example/cb", "https://a.example/cb?x"),
            ("https://a.example/cb", "https://A.example/cb"),
        ] {
            assert!(!matches(registered, asked), "{asked}");
        }
    }
}
