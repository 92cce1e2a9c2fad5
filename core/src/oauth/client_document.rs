//! Clients whose id is the URL of their metadata. A stranger chooses that URL, so it may lead to public addresses alone.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use cortex_host_ops::Client;
use url::{Host, Url};

use super::client_metadata::{MAX_METADATA_BYTES, Metadata};
use crate::upstream::fetch;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_URL_BYTES: usize = 1024;

/// IANA's special-purpose ranges, with multicast and the reserved class E.
const SPECIAL_V4: [([u8; 4], u32); 15] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    // Azure's platform address is in a public range.
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

/// The special-purpose ranges within 2000::/3, by their first two groups. Some of them carry an IPv4 address.
const SPECIAL_V6: [([u16; 2], u32); 4] =
    [([0x2001, 0], 23), ([0x2001, 0xdb8], 32), ([0x2002, 0], 16), ([0x3fff, 0], 20)];

pub(super) fn is_url(client_id: &str) -> bool {
    client_id.contains("://")
}

/// `private_hosts` may have any address. The cause of a failed fetch is only logged, since it tells about the network.
pub(super) async fn client(id: &str, private_hosts: &[String]) -> Result<Client, String> {
    let (url, is_trusted) = checked_url(id, private_hosts)?;
    let fetched = tokio::time::timeout(TIMEOUT, fetch(url, is_trusted)).await.unwrap_or(Err("it timed out".to_owned()));
    let document = fetched.map_err(|cause| {
        tracing::info!(cause, "a client's metadata document could not be had");
        "The client's metadata document could not be fetched from a public address.".to_owned()
    })?;
    let metadata = Metadata::read(document.as_bytes()).map_err(|refused| refused.error.detail)?;
    if metadata.client_id.as_deref() != Some(id) {
        return Err("The client's metadata document names another client_id.".to_owned());
    }
    let can_do_without = metadata.token_endpoint_auth_methods_supported.iter().any(|method| method == "none");
    if !can_do_without && metadata.token_endpoint_auth_method.as_ref().is_some_and(|method| method != "none") {
        return Err("A client with a metadata document must support the token_endpoint_auth_method none.".to_owned());
    }
    Ok(Client::public(id.to_owned(), metadata.name(), metadata.redirect_uris))
}

/// The connection goes to the very addresses that were checked, so a name cannot change its answer in between.
async fn fetch(url: Url, is_trusted: bool) -> Result<String, String> {
    let mut client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    if let (Some(name), false) = (url.domain(), is_trusted) {
        let addresses: Vec<_> =
            tokio::net::lookup_host((name, 443)).await.map_err(|error| error.to_string())?.collect();
        if !are_public(addresses.iter().map(|address| address.ip())) {
            return Err("its host has an address that is not public".to_owned());
        }
        client = client.resolve_to_addrs(name, &addresses);
    }
    let request = client.build().map_err(|error| error.to_string())?.get(url);
    Ok(fetch::json(request, "the document", MAX_METADATA_BYTES).await?.get().to_owned())
}

/// Returns the URL, and whether its host is one of `private_hosts`.
fn checked_url(id: &str, private_hosts: &[String]) -> Result<(Url, bool), &'static str> {
    // A URL that parsing leaves as it is has no dot segments and no disguised address.
    let is_plain = |url: &Url| {
        let has_user = !url.username().is_empty() || url.password().is_some();
        url.as_str() == id && url.scheme() == "https" && url.path() != "/" && url.fragment().is_none() && !has_user
    };
    let url = Url::parse(id).ok().filter(|url| id.len() <= MAX_URL_BYTES && is_plain(url));
    let url = url.ok_or("A client_id that is a URL must be https, in its normal form, with a path and no fragment.")?;
    let is_trusted = private_hosts.iter().any(|host| url.host_str().is_some_and(|own| own.eq_ignore_ascii_case(host)));
    let may_be_public = match url.host() {
        Some(Host::Domain(name)) => {
            let name = name.trim_end_matches('.');
            name.contains('.') && ![".localhost", ".local", ".internal"].iter().any(|ending| name.ends_with(ending))
        }
        Some(Host::Ipv4(address)) => are_public([address.into()]),
        Some(Host::Ipv6(address)) => are_public([address.into()]),
        None => false,
    };
    match is_trusted || (may_be_public && url.port().is_none()) {
        true => Ok((url, is_trusted)),
        false => Err("A client's metadata document must be on a public host, at the standard port."),
    }
}

fn are_public(addresses: impl IntoIterator<Item = IpAddr>) -> bool {
    let within = |address: u32, (range, bits): (u32, u32)| (address ^ range) >> (32 - bits) == 0;
    let is_public_v4 = |address: Ipv4Addr| {
        !SPECIAL_V4.iter().any(|(range, bits)| within(address.to_bits(), (u32::from_be_bytes(*range), *bits)))
    };
    let is_public_v6 = |address: Ipv6Addr| {
        let (start, joined) =
            ((address.to_bits() >> 96) as u32, |[high, low]: [u16; 2]| u32::from(high) << 16 | u32::from(low));
        within(start, (0x2000_0000, 3))
            && !SPECIAL_V6.iter().any(|(range, bits)| within(start, (joined(*range), *bits)))
    };
    let mut addresses = addresses.into_iter().peekable();
    addresses.peek().is_some()
        && addresses.all(|address| match address {
            IpAddr::V4(address) => is_public_v4(address),
            IpAddr::V6(address) => is_public_v6(address),
        })
}

/// These make no connection and look no name up.
#[cfg(test)]
mod tests {
    use super::*;

    fn all_public(addresses: &str) -> bool {
        are_public(addresses.split_whitespace().map(|address| address.parse().unwrap()))
    }

    #[test]
    fn every_address_of_a_name_must_be_public() {
        assert!(all_public("1.1.1.1 100.128.0.1 172.32.0.1 223.255.255.255 2606:4700::1 2001:200::1"));
        let special = "0.0.0.0 10.1.2.3 100.100.100.200 127.9.9.9 169.254.169.254 168.63.129.16 172.31.255.255 192.0.0.192 \
                       192.168.0.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::ffff:10.0.0.1 ::ffff:1.1.1.1 \
                       64:ff9b::a00:1 fd00:ec2::254 fe80::1 ff02::1 2001::1 2001:db8::1 2002:a00:1:: 3fff::1";
        for address in special.split_whitespace() {
            assert!(!all_public(&format!("1.1.1.1 {address}")), "{address}");
        }
        assert!(!all_public(""));
    }

    #[test]
    fn a_url_must_be_plain_and_public_unless_its_host_is_listed() {
        assert_eq!(checked_url("https://app.example/client.json", &[]).map(|(_, trusted)| trusted), Ok(false));
        let refused = "http://app.example/c https://app.example https://app.example/ https://app.example/a/../c \
                       https://app.example/c#x https://u@app.example/c https://app.example:8443/c https://localhost/c \
                       https://localhost./c https://a.localhost/c https://intranet/c https://db.internal/c \
                       https://127.0.0.1/c https://2130706433/c https://0x7f.1/c https://[::1]/c https://10.0.0.1/c";
        for id in refused.split_whitespace() {
            assert!(checked_url(id, &["other".to_owned()]).is_err(), "{id}");
        }
        let listed = checked_url("https://intranet:8443/c", &["intranet".to_owned()]);
        assert_eq!(listed.map(|(_, trusted)| trusted), Ok(true));
    }
}
