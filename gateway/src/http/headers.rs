//! Reads a token from a header.

use cortex_host_core::Error;
use cortex_host_core::identity::MAX_TOKEN_BYTES;
use http::header::AsHeaderName;
use http::{HeaderMap, HeaderValue};

/// The end user's token in a header. An empty header is no token.
pub(crate) fn sole_token(headers: &HeaderMap, header: impl AsHeaderName) -> Result<Option<&str>, Error> {
    let mut values = headers.get_all(header).iter();
    match (values.next().filter(|value| !value.is_empty()), values.next()) {
        // A proxy in front may have checked one of them, and we could not tell which.
        (_, Some(_)) => Err(Error::forbidden("The call has more than one end-user token.")),
        (Some(value), _) if value.len() > MAX_TOKEN_BYTES => {
            Err(Error::forbidden(format!("The end-user token is larger than {} KiB.", MAX_TOKEN_BYTES / 1024)))
        }
        (value, _) => {
            value.map(HeaderValue::to_str).transpose().map_err(|_| Error::forbidden("The end-user token is not ASCII."))
        }
    }
}
