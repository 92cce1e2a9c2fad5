//! Tells whether some process is still writing a file. Half a configuration can be a valid one with rules missing.
//!
//! Linux has two ways, and each covers what the other misses. `/proc` shows the open files of our own user's processes,
//! since any time. inotify shows anyone's writes, but only since the file was first asked about.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

static WATCHER: LazyLock<Option<Mutex<Watcher>>> = LazyLock::new(|| {
    let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
    Some(Mutex::new(Watcher { events, folders: HashMap::new(), unclosed: HashSet::new(), is_moving_unclosed: false }))
});

struct Watcher {
    events: OwnedFd,
    folders: HashMap<i32, PathBuf>,
    /// The files that have been written to and not closed since.
    unclosed: HashSet<PathBuf>,
    is_moving_unclosed: bool,
}

pub(crate) fn has_writer(path: &Path) -> bool {
    let Ok(path) = path.canonicalize() else { return false };
    let is_unclosed =
        |watcher: &Mutex<Watcher>| watcher.lock().unwrap_or_else(PoisonError::into_inner).is_unclosed(&path);
    WATCHER.as_ref().is_some_and(is_unclosed) || is_open_for_writing(&path)
}

/// To be called often, since the kernel keeps only so many events.
pub(crate) fn keep_up() {
    WATCHER.iter().for_each(|watcher| watcher.lock().unwrap_or_else(PoisonError::into_inner).read_events());
}

impl Watcher {
    fn is_unclosed(&mut self, path: &Path) -> bool {
        // The folder is watched, because the file may be replaced by another.
        let wanted = WatchFlags::MODIFY
            | WatchFlags::CLOSE_WRITE
            | WatchFlags::MOVE
            | WatchFlags::DELETE
            | WatchFlags::EXCL_UNLINK;
        if let Some(folder) = path.parent()
            && let Ok(watch) = inotify::add_watch(&self.events, folder, wanted)
        {
            self.folders.insert(watch, folder.to_owned());
        }
        self.read_events();
        self.unclosed.contains(path)
    }

    fn read_events(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.events, &mut buffer);
        while let Ok(event) = reader.next() {
            let (Some(folder), Some(name)) = (self.folders.get(&event.wd()), event.file_name()) else {
                // A close may have been among the events that were lost.
                if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                    self.unclosed.clear();
                }
                self.folders.remove(&event.wd());
                continue;
            };
            let path = folder.join(OsStr::from_bytes(name.to_bytes()));
            let was_moving = std::mem::take(&mut self.is_moving_unclosed);
            if event.events().contains(ReadFlags::MODIFY)
                || (was_moving && event.events().contains(ReadFlags::MOVED_TO))
            {
                self.unclosed.insert(path);
            } else {
                self.is_moving_unclosed = self.unclosed.remove(&path) && event.events().contains(ReadFlags::MOVED_FROM);
            }
        }
    }
}

/// Our own process is left out: it may have inherited the file, and never writes it.
fn is_open_for_writing(path: &Path) -> bool {
    let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten();
    let is_other = |id: &str| id.parse::<u32>().is_ok_and(|id| id != std::process::id());
    let processes = entries("/proc".into()).filter(|entry| entry.file_name().to_str().is_some_and(is_other));
    // The link's own mode says how the file was opened.
    processes.flat_map(|process| entries(process.path().join("fd"))).any(|open| {
        open.path().read_link().is_ok_and(|target| target == path)
            && open.metadata().is_ok_and(|link| link.permissions().mode() & 0o200 != 0)
    })
}
