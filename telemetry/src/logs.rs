//! Log lines as text or as JSON, each with the id of the trace that it was written in.

use std::fmt;

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::trace_id;

pub(crate) struct TextFields;

pub(crate) struct JsonLines;

struct JsonFields(Map<String, Value>);

impl<'w> FormatFields<'w> for TextFields {
    fn format_fields<R: RecordFields>(&self, mut line: Writer<'w>, fields: R) -> fmt::Result {
        DefaultFields::new().format_fields(line.by_ref(), fields)?;
        trace_id().map_or(Ok(()), |id| write!(line, " trace_id={id}"))
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for JsonLines {
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut line: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut time = String::new();
        SystemTime.format_time(&mut Writer::new(&mut time))?;
        let own = [("timestamp", time), ("level", event.metadata().level().to_string())];
        let mut members = JsonFields(own.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect());
        event.record(&mut members);
        members.0.extend(trace_id().map(|id| ("trace_id".to_owned(), id.into())));
        writeln!(line, "{}", Value::Object(members.0))
    }
}

impl JsonFields {
    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.insert(field.name().to_owned(), value.into());
    }
}

impl Visit for JsonFields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }
}
