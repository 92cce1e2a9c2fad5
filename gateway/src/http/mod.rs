//! What all routes share: the server, its limits, and reading requests and writing errors.

pub(crate) mod address;
pub(crate) mod body;
pub(crate) mod form;
pub(crate) mod headers;
pub(crate) mod listen;
mod observe;
pub(crate) mod response;
pub(crate) mod response_budget;
pub(crate) mod router;
