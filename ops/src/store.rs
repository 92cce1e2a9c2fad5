//! The connections, and the few things that the two engines spell differently.

use std::fs::OpenOptions;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cortex_host_config::UrlParameters;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::{Any, AnyPool, ConnectOptions, Transaction};
use tokio::sync::OnceCell;
use url::Url;

use crate::{Error, Result, migrate};

const MAX_CONNECTIONS: u32 = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const TIMEOUT: Duration = Duration::from_secs(8);

pub(crate) struct Store {
    pub(crate) project: String,
    pub(crate) engine: Engine,
    options: AnyConnectOptions,
    pool: OnceCell<AnyPool>,
}

pub(crate) enum Engine {
    Sqlite(PathBuf),
    Postgres,
}

impl Engine {
    /// A table with a `value` for each entry of the JSON list in `$1`. It keeps a batch of any size to one statement.
    pub(crate) fn entries_of_list(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => "jsonb_each($1)",
            Self::Postgres => "jsonb_array_elements(CAST($1 AS jsonb))",
        }
    }

    pub(crate) fn serial_key(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => "INTEGER PRIMARY KEY",
            Self::Postgres => "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        }
    }

    /// SQLite does not wait for its write lock in a transaction that has read already.
    pub(crate) fn begin(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => "BEGIN IMMEDIATE",
            Self::Postgres => "BEGIN",
        }
    }
}

impl Store {
    pub(crate) fn new(url: &str, directory: &Path, project: &str) -> std::result::Result<Self, String> {
        let (engine, url) = match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => (Engine::Postgres, UrlParameters::POSTGRES.read(url, directory)?),
            Some(("sqlite", path)) => {
                let path = path.strip_prefix("//").unwrap_or(path);
                if path.is_empty() || path.contains('?') || path == ":memory:" {
                    return Err(format!("it must name a file and no parameters, like \"{}\"", crate::DEFAULT_URL));
                }
                let file = directory.join(&*percent_decode_str(path).decode_utf8_lossy());
                let url = format!("sqlite:{}", percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC));
                (Engine::Sqlite(file), Url::parse(&url).map_err(|error| error.to_string())?)
            }
            _ => return Err("it must start with sqlite:// or postgres://".to_owned()),
        };
        sqlx::any::install_default_drivers();
        let options = AnyConnectOptions::from_url(&url).map_err(|error| error.to_string())?.disable_statement_logging();
        Ok(Self { project: project.to_owned(), engine, options, pool: OnceCell::new() })
    }

    /// Whether it can be used without being created.
    pub(crate) fn exists(&self) -> bool {
        !matches!(&self.engine, Engine::Sqlite(file) if !file.exists())
    }

    pub(crate) async fn pool(&self) -> Result<&AnyPool> {
        let open = async {
            if let Engine::Sqlite(file) = &self.engine {
                create_private(file)?;
            }
            migrate::run(&mut self.options.connect().await?, &self.engine).await?;
            let pool = AnyPoolOptions::new().max_connections(MAX_CONNECTIONS).acquire_timeout(CONNECT_TIMEOUT);
            Ok(pool.connect_lazy_with(self.options.clone()))
        };
        self.pool.get_or_try_init(|| Box::pin(open)).await
    }

    pub(crate) async fn begin(&self) -> Result<Transaction<'static, Any>> {
        Ok(self.pool().await?.begin_with(self.engine.begin()).await?)
    }

    pub(crate) async fn check(&self) -> Result<()> {
        match &self.engine {
            Engine::Sqlite(file) if !file.exists() => match file.parent().filter(|folder| *folder != Path::new("")) {
                Some(folder) if !folder.is_dir() => {
                    Err(Error::Unavailable(format!("there is no folder {}", folder.display())))
                }
                _ => Ok(()),
            },
            _ => in_time(async { migrate::check(&mut self.options.connect().await?, &self.engine).await }).await,
        }
    }
}

/// It holds users' claims and queries. SQLite gives its side files the same mode.
fn create_private(file: &Path) -> Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // An existing file must not be opened: closing it would drop the locks that SQLite holds on it in this process.
    match options.write(true).create_new(true).open(file) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => {
            Err(Error::Unavailable(format!("cannot create {}: {error}", file.display())))
        }
        _ => Ok(()),
    }
}

pub(crate) async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let timed_out = |_| Error::Unavailable(format!("it did not answer within {TIMEOUT:?}"));
    tokio::time::timeout(TIMEOUT, work).await.map_err(timed_out)?
}
