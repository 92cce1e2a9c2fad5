//! One HTTP exchange with the provider.

use reqwest::header::{CONTENT_TYPE, HeaderMap};
use url::Url;

use super::failure::Failure;

const MAX_REPLY_BYTES: usize = 4 << 20;

pub(super) struct Connection {
    pub(super) http: reqwest::Client,
    pub(super) access: Access,
}

/// Where the provider is, and how it is shown who calls.
pub(super) enum Access {
    Headers {
        base_url: Url,
        headers: HeaderMap,
    },
    #[cfg(feature = "aws-credentials")]
    Signature(Box<super::aws::Signer>),
}

impl Connection {
    /// Gives the body of a reply that is no error.
    pub(super) async fn post(&self, path: &[&str], body: Vec<u8>) -> Result<Vec<u8>, Failure> {
        let (url, headers) = match &self.access {
            Access::Headers { base_url, headers } => (extended(base_url, path), headers.clone()),
            #[cfg(feature = "aws-credentials")]
            Access::Signature(signer) => signer.sign(path, &body).await?,
        };
        let request = self.http.post(url).headers(headers).header(CONTENT_TYPE, "application/json").body(body);
        let mut response = request.send().await.map_err(Failure::of_transport)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(Failure::of_transport)? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(Failure::oversized());
            }
            body.extend_from_slice(&chunk);
        }
        if !response.status().is_success() {
            return Err(Failure::of_status(response.status(), response.headers(), &body));
        }
        Failure::reported_in(&body).map_or(Ok(body), Err)
    }
}

/// Encodes all but the unreserved characters, as AWS's own clients do with the `:` and `/` of a model's id.
pub(super) fn extended(base_url: &Url, path: &[&str]) -> Url {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

    let segments: Vec<_> = path.iter().map(|segment| utf8_percent_encode(segment, RESERVED).to_string()).collect();
    let mut url = base_url.clone();
    url.set_path(&format!("{}/{}", base_url.path().trim_end_matches('/'), segments.join("/")));
    url
}
