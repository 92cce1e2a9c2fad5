//! Installs the process's logger and, when a collector is named, its exporters. Those work on threads of their own and
//! drop what they cannot send, so no call waits for a collector.

use std::env;
use std::sync::atomic::Ordering;

use opentelemetry::trace::TracerProvider;
use opentelemetry::{KeyValue, global};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::filter::{EnvFilter, FilterExt, filter_fn};
use tracing_subscriber::prelude::*;

use crate::exporters::setting;
use crate::logs::{JsonLines, TextFields};
use crate::metrics::IS_EXPORTED;
use crate::{exporters, propagators};

const DEFAULT_LOG_LEVEL: &str = "info,opentelemetry=warn";

/// Keeps telemetry running. Dropping it sends what is still buffered, for up to five seconds.
pub struct Telemetry {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
}

impl Telemetry {
    /// Logs to standard error as `RUST_LOG` and `CORTEX_LOG_FORMAT` say, and exports as the `OTEL_*` variables say.
    ///
    /// Call it once, inside a multi-threaded Tokio runtime. `OTEL_SERVICE_NAME` overrides `service_name`.
    pub fn start(service_name: &'static str) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let mut telemetry = Self { traces: None, metrics: None };
        if is_wanted("TRACES") {
            let provider = SdkTracerProvider::builder().with_resource(resource(service_name));
            telemetry.traces = Some(provider.with_batch_exporter(exporters::for_traces()?).build());
        }
        if is_wanted("METRICS") {
            let provider = SdkMeterProvider::builder().with_resource(resource(service_name));
            let provider = provider.with_periodic_exporter(exporters::for_metrics()?).build();
            global::set_meter_provider(provider.clone());
            IS_EXPORTED.store(true, Ordering::Relaxed);
            telemetry.metrics = Some(provider);
        }
        let spans = telemetry.traces.as_ref().map(|provider| {
            // Events, and libraries' spans, may quote what a caller sent.
            let own_spans = filter_fn(|metadata| metadata.is_span() && metadata.target().starts_with("cortex_host"));
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("cortex-host"))
                .with_location(false)
                .with_threads(false)
                .with_target(false)
                .with_tracked_inactivity(false)
                .with_filter(own_spans)
        });
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let lines = match setting("CORTEX_LOG_FORMAT").as_deref() {
            None | Some("text") => lines.fmt_fields(TextFields).boxed(),
            Some("json") => lines.event_format(JsonLines).boxed(),
            Some(other) => return Err(format!("CORTEX_LOG_FORMAT is {other:?}, and must be text or json").into()),
        };
        // rmcp logs several lines for each request, so it is heard only when it is named.
        let level = EnvFilter::new(format!("rmcp=off,{}", setting("RUST_LOG").as_deref().unwrap_or(DEFAULT_LOG_LEVEL)));
        let logs = lines.with_filter(level.and(filter_fn(|metadata| metadata.is_event())));
        // With no exporter this disables spans altogether, so they cost nothing.
        let is_exporting = telemetry.traces.is_some();
        let wanted = filter_fn(move |metadata| is_exporting || metadata.is_event());
        tracing_subscriber::registry().with(spans).with(logs).with(wanted).try_init()?;
        global::set_text_map_propagator(propagators::named(&setting("OTEL_PROPAGATORS").unwrap_or_default()));
        Ok(telemetry)
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        let report = |error| tracing::warn!(%error, "some telemetry was not exported");
        std::thread::scope(|threads| {
            threads.spawn(|| self.metrics.iter().try_for_each(SdkMeterProvider::shutdown).unwrap_or_else(report));
            self.traces.iter().try_for_each(SdkTracerProvider::shutdown).unwrap_or_else(report);
        });
    }
}

fn is_wanted(signal: &str) -> bool {
    let is = |name: &str, value| setting(name).is_some_and(|set| set.eq_ignore_ascii_case(value));
    exporters::otlp_setting(signal, "ENDPOINT").is_some()
        && !is("OTEL_SDK_DISABLED", "true")
        && !is(&format!("OTEL_{signal}_EXPORTER"), "none")
}

fn resource(service_name: &'static str) -> Resource {
    let is_given = |key: &str| setting("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|set| set.contains(&format!("{key}=")));
    let mut resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    if setting("OTEL_SERVICE_NAME").is_none() && !is_given("service.name") {
        resource = resource.with_service_name(service_name);
    }
    // Without it, the metrics of two replicas would be one series.
    if !is_given("service.instance.id") {
        let instance = format!("{}-{}", setting("HOSTNAME").unwrap_or_default(), std::process::id());
        resource =
            resource.with_attribute(KeyValue::new("service.instance.id", instance.trim_start_matches('-').to_owned()));
    }
    resource.build()
}
