//! The files that a configuration was read from, so that a server can tell when to read it again.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

/// What some files held. One that could not be read holds `None`.
///
/// Contents are compared, not times, because Kubernetes updates a mounted file by switching a link.
#[derive(Clone, Default, PartialEq)]
pub struct Contents(BTreeMap<PathBuf, Option<String>>);

/// Reads files and remembers them. Its clones share that memory.
#[derive(Clone, Default)]
pub struct Files(Arc<Mutex<Contents>>);

impl Files {
    pub(crate) fn read(&self, path: &Path) -> io::Result<String> {
        let text = std::fs::read_to_string(path);
        // A pipe can be read only once.
        if path.is_file() || text.is_err() {
            let mut contents = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            contents.0.entry(path.to_owned()).or_insert_with(|| text.as_ref().ok().cloned());
        }
        text
    }

    /// What they held when they were read.
    pub fn as_read(&self) -> Contents {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// What they hold now.
    pub fn as_now(&self) -> Contents {
        let again = |path: PathBuf| (path.clone(), std::fs::read_to_string(path).ok());
        Contents(self.as_read().0.into_keys().map(again).collect())
    }
}
