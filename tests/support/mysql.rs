//! MySQL and MariaDB servers. They are slow to set up, so most tests share one of each, with a database to themselves.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::{Engine, PATIENCE, free_port, run};

/// Runs the server until its input closes, which also happens if the tests are killed.
const UNTIL_HANGUP: &str = r#"folder=$1; shift; "$@" 2>"$folder/log" & read -r _; kill -9 $!; wait; rm -rf "$folder""#;

pub(crate) struct MySqlServer {
    keeper: Child,
    pub(crate) port: u16,
}

impl MySqlServer {
    pub(super) fn shared(engine: Engine) -> &'static Self {
        static SERVERS: [OnceLock<MySqlServer>; 2] = [OnceLock::new(), OnceLock::new()];
        SERVERS[usize::from(engine == Engine::MariaDb)].get_or_init(|| Self::start(engine, &[]))
    }

    pub(crate) fn start(engine: Engine, options: &[String]) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap().keep(), free_port());
        let user = run(Command::new("id").arg("-un")).stdout;
        let common = [
            "--no-defaults".to_owned(),
            format!("--datadir={}/data", folder.display()),
            format!("--user={}", user.trim()),
        ];
        let (server, own): (_, &[_]) = match engine {
            Engine::MariaDb => (program("mariadbd", engine), &[]),
            _ => (program("mysqld", engine), &["--mysqlx=OFF", "--skip-log-bin", "--performance-schema=OFF"]),
        };
        let made = match engine {
            Engine::MariaDb => run(Command::new("mariadb-install-db")
                .args(&common)
                .args(["--auth-root-authentication-method=normal", "--skip-test-db"])),
            _ => run(Command::new(&server).args(&common).args(own).arg("--initialize-insecure")),
        };
        assert_eq!(made.code, Some(0), "{made:?}");

        let mut keeper = Command::new("sh");
        keeper.args(["-c", UNTIL_HANGUP, "sh"]).args([&folder, &server]).args(common).args(own).args(options);
        keeper.args([format!("--port={port}"), format!("--socket={}/socket", folder.display())]);
        keeper.args(["--bind-address=127.0.0.1", "--innodb-flush-log-at-trx-commit=0"]);
        // The host must not depend on either of these.
        keeper.args(["--default-time-zone=+05:00", "--autocommit=0"]);
        let keeper = keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until_ready(&folder.join("log"));
        Self { keeper, port }
    }
}

impl Drop for MySqlServer {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.keeper.wait();
    }
}

fn wait_until_ready(log: &Path) {
    let (start, read) = (Instant::now(), || std::fs::read_to_string(log).unwrap_or_default());
    while !read().contains("ready for connections") {
        assert!(start.elapsed() < PATIENCE && !read().contains("Aborting"), "{}", read());
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// MariaDB installs a `mysqld` too, and Debian keeps it off most users' PATH.
fn program(name: &str, engine: Engine) -> PathBuf {
    let folders =
        std::env::split_paths(&std::env::var_os("PATH").unwrap()).chain(["/usr/sbin".into()]).collect::<Vec<_>>();
    let is_the_engine = |path: &PathBuf| {
        path.exists()
            && run(Command::new(path).arg("--version")).stdout.contains("MariaDB") == (engine == Engine::MariaDb)
    };
    folders
        .iter()
        .map(|folder| folder.join(name))
        .find(is_the_engine)
        .unwrap_or_else(|| panic!("{engine:?}'s {name} is not on the PATH"))
}

/// Turns the SQL that SQLite and PostgreSQL share into MySQL's, which ignores a column's own `REFERENCES`.
pub(super) fn translate(sql: &str) -> String {
    let mut words: Vec<_> = sql.split(' ').map(str::to_owned).collect();
    for at in 2..words.len() {
        if words[at] == "REFERENCES" && words[at - 1] == "integer" {
            words[at - 1] = format!("integer, FOREIGN KEY ({})", words[at - 2].trim_start_matches('('));
        }
        for (shared, own) in [
            ("text", "varchar(100)"),
            ("timestamptz", "datetime(6)"),
            ("timestamp", "datetime(6)"),
            ("uuid", "char(36)"),
        ] {
            if let Some(rest) = words[at].strip_prefix(shared).filter(|rest| !rest.starts_with(char::is_alphanumeric)) {
                words[at] = format!("{own}{rest}");
            }
        }
    }
    let session =
        "SET autocommit = 1, sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,PIPES_AS_CONCAT,ALLOW_INVALID_DATES';";
    format!("{session} {}", words.join(" "))
}
