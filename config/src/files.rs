//! The files that a configuration was read from, so that a server can tell when to read it again.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

#[cfg(target_os = "linux")]
use crate::writers::{has_writer, keep_up};

const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(50);

/// What some files held. One that could not be read holds `None`.
///
/// Contents are compared, not times, because Kubernetes updates a mounted file by switching a link.
#[derive(Clone, Default, PartialEq)]
pub struct Contents(BTreeMap<PathBuf, Option<String>>);

/// Reads files and remembers them. Its clones share that memory.
#[derive(Clone, Default)]
pub struct Files {
    contents: Arc<Mutex<Contents>>,
    is_impatient: bool,
}

impl Files {
    /// It fails at once on a file that is being written, where the default waits for the writer a while.
    pub fn impatient() -> Self {
        Self { is_impatient: true, ..Self::default() }
    }

    pub(crate) fn read(&self, path: &Path) -> io::Result<String> {
        // A pipe can be read only once.
        if path.exists() && !path.is_file() {
            return std::fs::read_to_string(path);
        }
        let text = self.read_when_written(path);
        let mut contents = self.contents.lock().unwrap_or_else(PoisonError::into_inner);
        contents.0.entry(path.to_owned()).or_insert_with(|| text.as_ref().ok().cloned());
        text
    }

    fn read_when_written(&self, path: &Path) -> io::Result<String> {
        let start = Instant::now();
        loop {
            // A writer may close the file between the reading and the asking.
            let text = std::fs::read_to_string(path)?;
            if !has_writer(path) && std::fs::read_to_string(path)? == text {
                return Ok(text);
            }
            if self.is_impatient || start.elapsed() > PATIENCE {
                return Err(io::Error::other("another process still has it open for writing"));
            }
            std::thread::sleep(PAUSE);
        }
    }

    /// A file that some process has open for writing. Only Linux can tell.
    pub fn being_written(&self) -> Option<PathBuf> {
        self.as_read().0.into_keys().find(|path| has_writer(path))
    }

    /// What they held when they were read.
    pub fn as_read(&self) -> Contents {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// What they hold now.
    pub fn as_now(&self) -> Contents {
        keep_up();
        let again = |path: PathBuf| (path.clone(), std::fs::read_to_string(path).ok());
        Contents(self.as_read().0.into_keys().map(again).collect())
    }
}

#[cfg(not(target_os = "linux"))]
fn has_writer(_: &Path) -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
fn keep_up() {}
