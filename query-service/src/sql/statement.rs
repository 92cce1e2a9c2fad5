//! A statement that is ready to run.

use std::hash::{BuildHasher, RandomState};

use crate::catalog::Policies;
use crate::claims::ClaimId;
use crate::value::Value;

#[derive(Debug, Default)]
pub(crate) struct Statement {
    pub(crate) text: String,
    pub(crate) parameters: Vec<Value>,
    pub(crate) policies: Option<Policies>,
    pub(crate) width: Width,
    /// A claim that the operator's SQL turns into a number, though it spells none. The statement must then not run.
    pub(crate) unconvertible: Option<ClaimId>,
    /// Something in the query that the engine does not support. The statement must then not run either.
    pub(crate) unsupported: Option<String>,
}

impl Statement {
    pub(crate) fn of(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// How much text a row may hold before the database keeps it back. See [`super::width`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Width {
    #[default]
    Narrow,
    /// The marker is random, so that no cell can pass for it.
    Wide { max_bytes: usize, marker: usize },
}

impl Width {
    pub(crate) fn wide(max_bytes: usize) -> Self {
        Self::Wide { max_bytes, marker: RandomState::new().hash_one(0) as usize }
    }

    pub(crate) fn marker(self) -> String {
        format!("too wide {}", self.marker_number())
    }

    pub(super) fn marker_number(self) -> usize {
        if let Self::Wide { marker, .. } = self { marker } else { 0 }
    }
}
