//! Where in the configuration something is wrong, and what.

use std::fmt;

/// A path of keys into the configuration, such as `datasets.orders.exclude[0]`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location(pub(crate) Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
}

impl Location {
    /// A top-level key or section.
    pub fn section(name: &str) -> Self {
        Self::default().key(name)
    }

    /// A key of the table at this place.
    pub fn key(&self, name: &str) -> Self {
        self.then(Step::Key(name.to_owned()))
    }

    /// An entry of the list at this place.
    pub fn index(&self, index: usize) -> Self {
        self.then(Step::Index(index))
    }

    fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if position == 0 => write!(out, "{key}")?,
                Step::Key(key) => write!(out, ".{key}")?,
                Step::Index(index) => write!(out, "[{index}]")?,
            }
        }
        Ok(())
    }
}

/// The problems found so far. Any one of them stops the host from starting.
#[derive(Debug, Default)]
pub struct Problems {
    pub(crate) found: Vec<(Location, String)>,
    unreadable: Vec<Location>,
    notes: Vec<String>,
}

impl Problems {
    /// Records a problem, unless it only follows from a value that could not be read.
    pub fn add(&mut self, location: Location, message: impl fmt::Display) {
        let problem = (location, message.to_string());
        if !self.is_unreadable(&problem.0) && !self.found.contains(&problem) {
            self.found.push(problem);
        }
    }

    /// Records something worth knowing that is no problem, such as a column that was left out.
    pub fn note(&mut self, location: &Location, message: impl fmt::Display) {
        self.notes.push(format!("{location}: {message}"));
    }

    /// The notes so far.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The problems at this place or inside it, each with its own place.
    pub fn under(&self, location: &Location) -> impl Iterator<Item = String> {
        let found = self.found.iter().filter(|(found, _)| found.0.starts_with(&location.0));
        found.map(|(location, message)| format!("{location}: {message}"))
    }

    /// Whether there is no problem.
    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    /// Whether the value at this place has been reported as unreadable, and so must not be used.
    pub fn is_unreadable(&self, location: &Location) -> bool {
        self.unreadable.iter().any(|reported| location.0.starts_with(&reported.0))
    }

    pub(crate) fn add_unreadable(&mut self, location: Location, message: impl fmt::Display) {
        self.add(location.clone(), message);
        self.unreadable.push(location);
    }
}
