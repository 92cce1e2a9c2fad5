//! Bounds the memory of answers that their callers are slow to read.

use std::sync::Arc;

use axum::body::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use cortex_host_core::Error;

/// An answer smaller than this fits the socket's own buffer, so it is neither counted nor refused.
const UNIT: usize = 64 * 1024;

#[derive(Clone)]
pub(crate) struct ResponseBudget {
    free: Arc<Semaphore>,
    units: u32,
}

struct BudgetedAnswer {
    answer: Vec<u8>,
    _units: OwnedSemaphorePermit,
}

impl ResponseBudget {
    pub(crate) fn new(max_bytes: usize) -> Self {
        let units = (max_bytes / UNIT).clamp(1, 1 << 28) as u32;
        Self { free: Arc::new(Semaphore::new(units as usize)), units }
    }

    /// Counts the answer until its last byte is written. One that is larger than the limit takes all of it.
    pub(crate) fn hold(&self, answer: Vec<u8>) -> Result<Bytes, Error> {
        let wanted = (answer.len() / UNIT).min(self.units as usize) as u32;
        if wanted == 0 {
            return Ok(answer.into());
        }
        let units = Arc::clone(&self.free).try_acquire_many_owned(wanted).map_err(|_| Error::unavailable())?;
        Ok(Bytes::from_owner(BudgetedAnswer { answer, _units: units }))
    }
}

impl AsRef<[u8]> for BudgetedAnswer {
    fn as_ref(&self) -> &[u8] {
        &self.answer
    }
}
