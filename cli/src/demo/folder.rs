//! The demo's files. What is there from an earlier start is kept, with any edits.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tempfile::TempDir;

/// Written first and at every start, so it also shows that a folder is the demo's.
const MARKER: &str = "tools-endpoint";

pub(super) struct Folder {
    path: PathBuf,
    /// Removes the folder when it is dropped.
    _temporary: Option<TempDir>,
}

impl Folder {
    /// Without `kept`, it is a temporary one.
    pub(super) fn open(kept: Option<&Path>, tools_endpoint: &str) -> anyhow::Result<Self> {
        let folder = match kept {
            Some(path) => {
                let unusable = || format!("cannot use {} as the demo's folder", path.display());
                std::fs::create_dir_all(path).with_context(unusable)?;
                let is_empty = path.read_dir().with_context(unusable)?.next().is_none();
                ensure!(
                    is_empty || path.join(MARKER).exists(),
                    "{} holds other files; give --dir a new or an empty folder",
                    path.display()
                );
                Self { path: path.to_owned(), _temporary: None }
            }
            None => {
                let temporary = TempDir::with_prefix("cortex-demo-").context("cannot make a folder for the demo")?;
                Self { path: temporary.path().to_owned(), _temporary: Some(temporary) }
            }
        };
        // It holds the keys.
        #[cfg(unix)]
        std::fs::set_permissions(&folder.path, std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .with_context(|| format!("cannot make {} private", folder.path.display()))?;
        folder.write(MARKER, tools_endpoint)?;
        Ok(folder)
    }

    pub(super) fn path(&self, file: &str) -> PathBuf {
        self.path.join(file)
    }

    pub(super) fn write(&self, file: &str, text: &str) -> anyhow::Result<()> {
        let path = self.path(file);
        std::fs::create_dir_all(path.parent().unwrap_or(&self.path))
            .and_then(|()| std::fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// The file's text. If there is no such file, `first` becomes its text.
    pub(super) fn keep(&self, file: &str, first: &str) -> anyhow::Result<String> {
        let path = self.path(file);
        if !path.exists() {
            self.write(file, first)?;
        }
        std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    }
}
