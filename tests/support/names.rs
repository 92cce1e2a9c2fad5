//! Host names of the test's own, which a child process resolves through nss_wrapper.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

pub(crate) struct Names {
    folder: TempDir,
    subnet: String,
    changes: u64,
}

impl Names {
    pub(crate) fn new() -> Self {
        let subnet = format!("127.{}.{}", fastrand::u8(1..255), fastrand::u8(..));
        Self { folder: tempfile::tempdir().unwrap(), subnet, changes: 0 }
    }

    /// A loopback address that no other test has, so any port is free on it.
    pub(crate) fn address(&self, number: u8) -> String {
        format!("{}.{number}", self.subnet)
    }

    /// Makes these the only names, each with the number of an address.
    pub(crate) fn set(&mut self, names: &[(&str, u8)]) {
        let next = self.folder.path().join("next");
        std::fs::write(
            &next,
            names.iter().map(|(name, number)| format!("{} {name}\n", self.address(*number))).collect::<String>(),
        )
        .unwrap();
        // nss_wrapper reads the file again only when its time differs by a whole second.
        self.changes += 1;
        std::fs::File::open(&next)
            .unwrap()
            .set_modified(SystemTime::now() + Duration::from_secs(self.changes))
            .unwrap();
        std::fs::rename(next, self.file()).unwrap();
    }

    pub(crate) fn give_to<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.env("LD_PRELOAD", "libnss_wrapper.so").env("NSS_WRAPPER_HOSTS", self.file())
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("hosts")
    }
}
