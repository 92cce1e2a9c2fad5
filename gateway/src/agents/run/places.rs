//! Keeps one user from taking every place of the agent service.

use std::sync::{Mutex, MutexGuard, PoisonError};

use cortex_host_ops::Person;
use http::StatusCode;

use crate::refusal::Refusal;

pub(in crate::agents) struct Places {
    most_each: usize,
    /// The person of each run in progress.
    taken: Mutex<Vec<Person>>,
}

pub(super) struct Place<'p>(&'p Places, &'p Person);

impl Places {
    pub(in crate::agents) fn new(most_each: usize) -> Self {
        Self { most_each, taken: Mutex::default() }
    }

    pub(super) fn take<'p>(&'p self, person: &'p Person) -> Result<Place<'p>, Refusal> {
        let mut taken = self.taken();
        if taken.iter().filter(|other| *other == person).count() >= self.most_each {
            let why = format!(
                "You have as many runs in progress as one user may, which is {}. One that waits for your approval counts.",
                self.most_each
            );
            return Err(Refusal::invalid(why).with_status(StatusCode::TOO_MANY_REQUESTS));
        }
        taken.push(person.clone());
        Ok(Place(self, person))
    }

    fn taken(&self) -> MutexGuard<'_, Vec<Person>> {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut taken = self.0.taken();
        if let Some(index) = taken.iter().position(|person| person == self.1) {
            taken.swap_remove(index);
        }
    }
}
