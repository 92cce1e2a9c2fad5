//! A PostgreSQL server of the test's own, and PgBouncer in front of one.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Server, free_port, run};

pub(crate) struct PostgresServer {
    folder: TempDir,
    pub(crate) port: u16,
}

impl PostgresServer {
    pub(super) fn create() -> Self {
        let server = Self { folder: tempfile::tempdir().unwrap(), port: free_port() };
        // The plain C locale gives letters beyond ASCII no case, which the host has to make up for.
        let initdb = ["--auth=trust", "--username=admin", "--encoding=UTF8", "--locale=C", "--no-sync"];
        let made = run(server.program("initdb").args(initdb));
        assert_eq!(made.code, Some(0), "{made:?}");
        server.start();
        server
    }

    pub(crate) fn start(&self) {
        let options = format!("-p {} -h 127.0.0.1 -k '' -c fsync=off -c shared_buffers=16MB", self.port);
        let started = run(self.program("pg_ctl").args(["start", "--wait", "--log=log", "-o", &options]));
        assert_eq!(started.code, Some(0), "{started:?}");
    }

    pub(crate) fn stop(&self) {
        run(self.program("pg_ctl").args(["stop", "--wait", "--mode=fast"]));
    }

    fn program(&self, name: &str) -> Command {
        // Debian keeps the server's programs off the PATH.
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let debian = versions.map(|version| version.path().join("bin").join(name)).filter(|path| path.exists()).max();
        let mut command = Command::new(debian.unwrap_or_else(|| PathBuf::from(name)));
        command.env("PGDATA", self.folder.path().join("data"));
        as_owner_of(self.folder.path(), command)
    }

    /// Puts a file that only the server may read into its data folder.
    pub(crate) fn write(&self, name: &str, text: &str) {
        let mut write = as_owner_of(self.folder.path(), Command::new("sh"));
        let written = run(write.args(["-c", r#"umask 077; printf %s "$1" > "data/$0""#, name, text]));
        assert_eq!(written.code, Some(0), "{written:?}");
    }

    /// PgBouncer in transaction mode, with one server connection for all of `reader`'s clients.
    pub(crate) fn pooler(&self, more_settings: &str) -> Server {
        let port = free_port();
        self.write("users", "\"reader\" \"\"");
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = trust\nauth_file = data/users\npool_mode = transaction\ndefault_pool_size = 1\n{more_settings}\n",
            self.port
        );
        self.write("pgbouncer.ini", &settings);
        let debian = Some("/usr/sbin/pgbouncer").filter(|path| Path::new(path).exists());
        Server::start(
            as_owner_of(self.folder.path(), Command::new(debian.unwrap_or("pgbouncer"))).arg("data/pgbouncer.ini"),
        )
    }
}

/// Neither server runs as root, so root hands the folder to nobody.
fn as_owner_of(folder: &Path, mut command: Command) -> Command {
    command.current_dir(folder);
    #[cfg(unix)]
    {
        use std::os::unix::process::CommandExt;
        const NOBODY: u32 = 65534;
        if std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY)).is_ok() {
            command.uid(NOBODY).gid(NOBODY);
        }
    }
    command
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        self.stop();
    }
}
