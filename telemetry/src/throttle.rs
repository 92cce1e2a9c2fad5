//! Keeps an outage from writing a log line for every call.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const QUIET: Duration = Duration::from_secs(10);

/// Lets one line pass in ten seconds.
#[derive(Default)]
pub struct Throttle(Mutex<(Option<Instant>, u64)>);

impl Throttle {
    /// Its first line passes.
    pub const fn new() -> Self {
        Self(Mutex::new((None, 0)))
    }

    /// If this line is to be written, how many were left out since the last.
    pub fn pass(&self) -> Option<u64> {
        let (last, left_out) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_some_and(|last| last.elapsed() < QUIET) {
            *left_out += 1;
            return None;
        }
        *last = Some(Instant::now());
        Some(std::mem::take(left_out))
    }
}
