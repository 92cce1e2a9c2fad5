//! Installs the process's logger and, when a collector is named, its span exporter.

use std::env;

use opentelemetry::trace::TracerProvider;
use opentelemetry::{KeyValue, global};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::filter::{EnvFilter, FilterExt, LevelFilter, filter_fn};
use tracing_subscriber::prelude::*;

/// Keeps telemetry running. Dropping it sends the spans that are still buffered.
pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Logs to standard error as `RUST_LOG` says, and exports spans as the `OTEL_*` variables say.
    ///
    /// Call it once, inside a multi-threaded Tokio runtime. `OTEL_SERVICE_NAME` overrides `service_name`.
    pub fn start(service_name: &'static str) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let provider = wants_traces().then(|| provider(service_name)).transpose()?;
        let spans = provider.as_ref().map(|provider| {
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
        let level = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
        let events = level.and(filter_fn(|metadata| metadata.is_event()));
        let logs = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).with_filter(events);
        // With no exporter this disables spans altogether, so they cost nothing.
        let is_exporting = provider.is_some();
        let wanted = filter_fn(move |metadata| is_exporting || metadata.is_event());
        tracing_subscriber::registry().with(spans).with(logs).with(wanted).try_init()?;
        global::set_text_map_propagator(TraceContextPropagator::new());
        Ok(Self(provider))
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(|provider| provider.shutdown()) {
            tracing::warn!(%error, "some spans were not exported");
        }
    }
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn wants_traces() -> bool {
    let is = |name, value| setting(name).is_some_and(|set| set.eq_ignore_ascii_case(value));
    let has_collector = setting("OTEL_EXPORTER_OTLP_ENDPOINT").or(setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"));
    has_collector.is_some() && !is("OTEL_SDK_DISABLED", "true") && !is("OTEL_TRACES_EXPORTER", "none")
}

fn provider(service_name: &'static str) -> Result<SdkTracerProvider, opentelemetry_otlp::ExporterBuildError> {
    let mut resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let named_in_attributes = setting("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|set| set.contains("service.name="));
    if setting("OTEL_SERVICE_NAME").is_none() && !named_in_attributes {
        resource = resource.with_service_name(service_name);
    }
    let exporter = SpanExporter::builder().build()?;
    Ok(SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build())
}
