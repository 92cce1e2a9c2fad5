//! The names that the host goes by. A request under any other may come from a page that has rebound its own name to us.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use cortex_host_config::{Location, Problems};
use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue};
use url::Url;

use cortex_host_core::Error;

/// The names as `[gateway]` gives them.
pub(crate) struct AddressSettings {
    public_url: Option<Url>,
    hosts: Vec<String>,
    origins: Vec<String>,
}

pub(crate) struct Address {
    /// An origin, with no slash at its end.
    pub(crate) url: String,
    hosts: Vec<String>,
    /// The origins of other sites whose pages may call MCP.
    pub(crate) origins: Vec<String>,
}

impl AddressSettings {
    pub(crate) fn new(public_url: Option<&str>, hosts: &[String], origins: &[String], problems: &mut Problems) -> Self {
        let location = |key| Location::section("gateway").key(key);
        if !hosts.iter().all(|host| host.parse::<Authority>().is_ok_and(|parsed| parsed.host() == host)) {
            problems.add(location("allowed_hosts"), "each is a name or an address with no port, like \"gateway\"");
        }
        let mut origin = |key, text: &str| {
            let url = Url::parse(text).ok().filter(|url| {
                matches!(url.scheme(), "http" | "https") && url.as_str() == url.origin().ascii_serialization() + "/"
            });
            if url.is_none() {
                problems
                    .add(location(key), "it must be a scheme and a host with no path, like \"https://host.example\"");
            }
            url
        };
        let public_url = public_url.and_then(|url| origin("public_url", url));
        let origins = origins.iter().filter_map(|text| origin("allowed_origins", text));
        let origins = origins.map(|url| url.origin().ascii_serialization()).collect();
        Self { public_url, hosts: hosts.to_vec(), origins }
    }

    /// `listen` is the configured address, which may name a host where `bound` does not.
    pub(crate) fn at(mut self, listen: &str, mut bound: SocketAddr) -> Address {
        let name = listen.rsplit_once(':').map(|(name, _)| name).filter(|_| listen.parse::<SocketAddr>().is_err());
        if bound.ip().is_unspecified() {
            bound.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let local = name.map_or_else(|| format!("http://{bound}"), |name| format!("http://{name}:{}", bound.port()));
        let url = self.public_url.or_else(|| Url::parse(&local).ok());
        self.hosts.extend(url.as_ref().and_then(Url::host_str).map(str::to_owned));
        let url = url.map_or(local, |url| url.origin().ascii_serialization());
        Address { url, hosts: self.hosts, origins: self.origins }
    }
}

impl Address {
    pub(crate) fn of(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    pub(crate) fn is_secure(&self) -> bool {
        self.url.starts_with("https:")
    }

    /// An address will always do, since only a name can be rebound.
    pub(crate) fn check_host(&self, headers: &HeaderMap) -> Result<(), Error> {
        let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let is_ours = |host: &str| {
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || self.hosts.iter().map(String::as_str).chain(["localhost"]).any(|own| own.eq_ignore_ascii_case(host))
        };
        match authority.is_some_and(|authority| is_ours(authority.host())) {
            true => Ok(()),
            false => Err(Error::forbidden(
                "This host does not go by the name in the Host header. Set gateway.public_url or gateway.allowed_hosts.",
            )),
        }
    }

    /// Whether no browser sent it from another site's page. The host must have been checked.
    pub(crate) fn is_from_own_page(&self, headers: &HeaderMap) -> bool {
        let is_own = |origin: &HeaderValue| {
            let same_host = origin.as_bytes().strip_prefix(b"http://").filter(|_| !self.is_secure());
            *origin == self.url || same_host.is_some_and(|host| headers.get(HOST).is_some_and(|own| own == host))
        };
        headers.get_all(ORIGIN).iter().all(is_own)
    }

    pub(crate) fn check_origin(&self, headers: &HeaderMap) -> Result<(), Error> {
        let is_allowed = |origin: &HeaderValue| self.origins.iter().any(|allowed| origin == allowed);
        match self.is_from_own_page(headers) || headers.get_all(ORIGIN).iter().all(is_allowed) {
            true => Ok(()),
            false => Err(Error::forbidden("Pages from this origin may not call it. See gateway.allowed_origins.")),
        }
    }
}
