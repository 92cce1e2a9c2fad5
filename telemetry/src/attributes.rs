//! Puts a caller's text on a span, within a limit.

use tracing::Span;

/// Longer ids and paths are left out of spans.
pub const MAX_TRACED_TEXT: usize = 128;

/// Adds one of the caller's ids to the current span.
pub fn record_id(field: &str, id: Option<&str>) {
    Span::current().record(field, id.filter(|id| (1..=MAX_TRACED_TEXT).contains(&id.len())));
}
