//! A database of the test's own, in a folder that also takes its configuration files.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use sqlx::{AssertSqlSafe, Connection, Executor, MySqlConnection, PgConnection, SqliteConnection};
use tempfile::TempDir;

use super::mysql::{self, MySqlServer};
use super::postgres::PostgresServer;
use super::{Outcome, command, fixture, run};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Engine {
    Sqlite,
    Postgres,
    MySql,
    MariaDb,
}

impl Engine {
    pub(crate) fn is_mysql(self) -> bool {
        matches!(self, Self::MySql | Self::MariaDb)
    }
}

pub(crate) struct Database {
    /// What hosts are given.
    pub(crate) url: String,
    /// The name of a MySQL database, and of its reader.
    pub(crate) name: String,
    engine: Engine,
    admin_url: String,
    server: Option<PostgresServer>,
    folder: TempDir,
}

impl Database {
    pub(crate) async fn new(engine: Engine, sql: &str) -> Self {
        Self::on(engine, engine.is_mysql().then(|| MySqlServer::shared(engine)), sql).await
    }

    pub(crate) async fn on(engine: Engine, mysql: Option<&MySqlServer>, sql: &str) -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test{}", MADE.fetch_add(1, Ordering::Relaxed));
        let server = (engine == Engine::Postgres).then(PostgresServer::create);
        let url = match (&server, mysql) {
            (Some(server), _) => format!("postgres://admin@127.0.0.1:{}/postgres", server.port),
            (_, Some(server)) => {
                let url = format!("mysql://root@127.0.0.1:{}", server.port);
                let exact = if engine == Engine::MariaDb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
                let create = AssertSqlSafe(format!("CREATE DATABASE {name} COLLATE {exact}"));
                MySqlConnection::connect(&url).await.unwrap().execute(create).await.unwrap();
                format!("{url}/{name}")
            }
            _ => "sqlite://test.db".to_owned(),
        };
        let database = Self { admin_url: url.clone(), url, name, engine, server, folder: tempfile::tempdir().unwrap() };
        database.execute(sql).await;
        database
    }

    /// Gives hosts a role that has a password, and may only read the tables that there are now.
    pub(crate) async fn for_a_reader(mut self) -> Self {
        let name = &self.name;
        if self.engine == Engine::Postgres {
            self.execute("CREATE ROLE reader LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader").await;
        } else if self.engine.is_mysql() {
            self.execute(&format!(
                "CREATE USER {name}@localhost IDENTIFIED BY 'p@ss'; GRANT SELECT ON {name}.* TO {name}@localhost"
            ))
            .await;
        }
        self.url = self.url.replace("admin@", "reader:p%40ss@").replace("root@", &format!("{name}:p%40ss@"));
        self
    }

    pub(crate) async fn of_fixtures(engine: Engine) -> Self {
        Self::new(engine, &(fixture("schema.sql") + &fixture("rows.sql"))).await
    }

    pub(crate) async fn execute(&self, sql: &str) {
        let sql =
            sqlx::raw_sql(AssertSqlSafe(if self.engine.is_mysql() { mysql::translate(sql) } else { sql.to_owned() }));
        if self.engine.is_mysql() {
            sql.execute(&mut self.mysql().await).await.unwrap();
        } else if self.server.is_some() {
            sql.execute(&mut self.postgres().await).await.unwrap();
        } else {
            let options = sqlx::sqlite::SqliteConnectOptions::new().filename(self.folder().join("test.db"));
            let mut connection = SqliteConnection::connect_with(&options.create_if_missing(true)).await.unwrap();
            sql.execute(&mut connection).await.unwrap();
            connection.close().await.unwrap();
        }
    }

    pub(crate) async fn postgres(&self) -> PgConnection {
        PgConnection::connect(&self.admin_url).await.unwrap()
    }

    pub(crate) async fn mysql(&self) -> MySqlConnection {
        MySqlConnection::connect(&self.admin_url).await.unwrap()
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
