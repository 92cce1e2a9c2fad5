//! A database of the test's own, in a folder that also takes its configuration files.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use tempfile::TempDir;

use super::{Outcome, command, fixture, run};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Engine {
    Sqlite,
    Postgres,
}

pub(crate) struct Database {
    pub(crate) url: String,
    server: Option<PostgresServer>,
    folder: TempDir,
}

impl Database {
    pub(crate) async fn new(engine: Engine, sql: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let server = (engine == Engine::Postgres).then(PostgresServer::create);
        let url = match &server {
            Some(server) => format!("postgres://admin@127.0.0.1:{}/postgres", server.port),
            None => "sqlite://test.db".to_owned(),
        };
        let database = Self { url, server, folder };
        database.execute(sql).await;
        database
    }

    pub(crate) async fn of_fixtures(engine: Engine) -> Self {
        Self::new(engine, &(fixture("schema.sql") + &fixture("rows.sql"))).await
    }

    pub(crate) async fn execute(&self, sql: &str) {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        if self.server.is_some() {
            sql.execute(&mut self.postgres().await).await.unwrap();
        } else {
            let options = sqlx::sqlite::SqliteConnectOptions::new().filename(self.folder().join("test.db"));
            let mut connection = SqliteConnection::connect_with(&options.create_if_missing(true)).await.unwrap();
            sql.execute(&mut connection).await.unwrap();
            connection.close().await.unwrap();
        }
    }

    pub(crate) async fn postgres(&self) -> PgConnection {
        PgConnection::connect(&self.url).await.unwrap()
    }

    pub(crate) fn server(&self) -> &PostgresServer {
        self.server.as_ref().unwrap()
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> String {
        let path = self.folder().join(name);
        std::fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// A configuration that starts with this database. Keys at the top of `rest` belong to `[database]`.
    pub(crate) fn configured(&self, rest: &str) -> String {
        format!("[database]\nurl = {:?}\n{rest}\n", self.url)
    }

    /// Runs a command in the folder, on a `cortex.toml` of this text.
    pub(crate) fn run(&self, config: &str, arguments: &[&str]) -> Outcome {
        self.write("cortex.toml", config);
        run(command(arguments).current_dir(self.folder()))
    }
}

pub(crate) struct PostgresServer {
    folder: TempDir,
    port: u16,
}

impl PostgresServer {
    fn create() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { folder: tempfile::tempdir().unwrap(), port };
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
        command.env("PGDATA", self.folder.path().join("data")).current_dir(self.folder.path());
        // PostgreSQL refuses to run as root, so root hands the folder to nobody.
        #[cfg(unix)]
        {
            use std::os::unix::process::CommandExt;
            const NOBODY: u32 = 65534;
            if std::os::unix::fs::chown(self.folder.path(), Some(NOBODY), Some(NOBODY)).is_ok() {
                command.uid(NOBODY).gid(NOBODY);
            }
        }
        command
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        self.stop();
    }
}
