//! Keeps one person from taking all of the agent services' capacity.

use std::sync::{Mutex, MutexGuard, PoisonError};

use cortex_host_ops::Person;

use crate::error::{Error, ErrorKind};

pub(super) struct RunLimiter {
    max_per_person: usize,
    /// The person of each run in progress.
    running: Mutex<Vec<Person>>,
}

/// Counts as one of a person's runs until it is dropped.
pub(super) struct RunPermit<'p> {
    limiter: &'p RunLimiter,
    person: &'p Person,
}

impl RunLimiter {
    pub(super) fn new(max_per_person: usize) -> Self {
        Self { max_per_person, running: Mutex::default() }
    }

    pub(super) fn acquire<'p>(&'p self, person: &'p Person) -> Result<RunPermit<'p>, Error> {
        let mut running = self.running();
        if running.iter().filter(|other| *other == person).count() >= self.max_per_person {
            let why = format!(
                "You have as many runs in progress as one user may, which is {}. One that waits for your approval counts.",
                self.max_per_person
            );
            return Err(Error::new(ErrorKind::TooMany, why));
        }
        running.push(person.clone());
        Ok(RunPermit { limiter: self, person })
    }

    fn running(&self) -> MutexGuard<'_, Vec<Person>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for RunPermit<'_> {
    fn drop(&mut self) {
        let mut running = self.limiter.running();
        if let Some(index) = running.iter().position(|person| person == self.person) {
            running.swap_remove(index);
        }
    }
}
