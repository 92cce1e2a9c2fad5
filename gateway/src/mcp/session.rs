//! Session ids, for revisions before 2026-07-28. No gateway stores one: the id itself says what must be remembered.

use cortex_host_core::random;
use http::{HeaderMap, HeaderName, HeaderValue};

pub(super) const HEADER: HeaderName = HeaderName::from_static("mcp-session-id");

/// Such a client declares its capabilities only once, so the id records that it has elicitation.
const CAN_ASK: &str = "can-ask-";

pub(super) fn new_id(can_ask: bool) -> Option<HeaderValue> {
    format!("{}{}", if can_ask { CAN_ASK } else { "" }, random::<16>()).try_into().ok()
}

pub(super) fn id(headers: &HeaderMap) -> Option<&str> {
    headers.get(HEADER)?.to_str().ok()
}

pub(super) fn can_ask(headers: &HeaderMap) -> bool {
    id(headers).is_some_and(|id| id.starts_with(CAN_ASK))
}
