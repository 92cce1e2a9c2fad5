//! The kinds of metric that the host has. None costs anything until an exporter is installed.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use opentelemetry::metrics::{Histogram, UpDownCounter};
use opentelemetry::{KeyValue, global};

/// The bounds that OpenTelemetry advises for requests, and two below them.
const SECONDS: [f64; 16] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0];

pub(crate) static IS_EXPORTED: AtomicBool = AtomicBool::new(false);

/// A histogram of how long something took. Its counts give rates and errors too.
pub struct Durations(&'static str, OnceLock<Histogram<f64>>);

/// How many of something there are now.
pub struct Gauge(&'static str, OnceLock<UpDownCounter<i64>>);

/// How many of something there have been.
pub struct Counter(&'static str, OnceLock<opentelemetry::metrics::Counter<u64>>);

/// Counts towards a [`Gauge`] until it is dropped.
#[must_use]
pub struct GaugeGuard(Option<(&'static UpDownCounter<i64>, i64, Vec<KeyValue>)>);

impl Durations {
    /// Declares it.
    pub const fn named(name: &'static str) -> Self {
        Self(name, OnceLock::new())
    }

    /// Records the time since `start`, with the attributes that have a value.
    pub fn record<const N: usize>(&self, start: Instant, attributes: impl FnOnce() -> [Option<KeyValue>; N]) {
        if IS_EXPORTED.load(Ordering::Relaxed) {
            let build = || {
                global::meter("cortex-host")
                    .f64_histogram(self.0)
                    .with_unit("s")
                    .with_boundaries(SECONDS.into())
                    .build()
            };
            let attributes: Vec<_> = attributes().into_iter().flatten().collect();
            self.1.get_or_init(build).record(start.elapsed().as_secs_f64(), &attributes);
        }
    }
}

impl Gauge {
    /// Declares it.
    pub const fn named(name: &'static str) -> Self {
        Self(name, OnceLock::new())
    }

    /// Adds `amount` for as long as the result is kept.
    pub fn hold(&'static self, amount: i64, attributes: &[(&'static str, &'static str)]) -> GaugeGuard {
        GaugeGuard(IS_EXPORTED.load(Ordering::Relaxed).then(|| {
            let counter = self.1.get_or_init(|| global::meter("cortex-host").i64_up_down_counter(self.0).build());
            let attributes: Vec<_> = attributes.iter().map(|(key, value)| KeyValue::new(*key, *value)).collect();
            counter.add(amount, &attributes);
            (counter, amount, attributes)
        }))
    }
}

impl Counter {
    /// Declares it.
    pub const fn named(name: &'static str) -> Self {
        Self(name, OnceLock::new())
    }

    /// Adds to it.
    pub fn add(&self, amount: u64) {
        if IS_EXPORTED.load(Ordering::Relaxed) {
            self.1.get_or_init(|| global::meter("cortex-host").u64_counter(self.0).build()).add(amount, &[]);
        }
    }
}

impl Drop for GaugeGuard {
    fn drop(&mut self) {
        if let Some((counter, amount, attributes)) = &self.0 {
            counter.add(-amount, attributes);
        }
    }
}
