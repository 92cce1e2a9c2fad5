//! The manifests' directory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::manifest::MAX_BYTES;

const MAX_FILES: usize = 200;

/// The text of each by its file's name, or why it has none.
pub(super) type Files = BTreeMap<String, Result<String, String>>;

/// Every `.json` file is taken for a manifest, so that a misspelt name is reported. Hidden files are left alone.
pub(super) fn read(directory: &Path) -> Result<Files, String> {
    let unreadable = |error: io::Error| format!("{} cannot be read: {error}", directory.display());
    let mut files = Files::new();
    for entry in directory.read_dir().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || !name.to_lowercase().ends_with(".json") {
            continue;
        }
        if files.len() == MAX_FILES {
            return Err(format!("{} has more than {MAX_FILES} manifests", directory.display()));
        }
        files.insert(name, text_of(&entry.path()).map_err(|error| format!("it cannot be read: {error}")));
    }
    Ok(files)
}

/// The name of the agent that a file must hold.
pub(super) fn agent_name(file: &str) -> Option<&str> {
    file.strip_prefix("cortex.agent.")?.strip_suffix(".manifest.json")
}

fn text_of(path: &Path) -> io::Result<String> {
    // Opening a pipe would never end.
    match path.metadata()? {
        found if !found.is_file() => Err(io::Error::other("it is no plain file")),
        found if found.len() > MAX_BYTES as u64 => {
            Err(io::Error::other(format!("it is over {} KiB", MAX_BYTES / 1024)))
        }
        _ => io::read_to_string(File::open(path)?.take(MAX_BYTES as u64)),
    }
}
