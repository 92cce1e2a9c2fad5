//! Opens, creates and checks the store.

use std::fs::OpenOptions;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use cortex_host_config::UrlParameters;
use percent_encoding::percent_decode_str;
use tokio::sync::OnceCell;

use crate::connection::{Pool, Transaction};
use crate::engine::Engine;
use crate::{Error, Result, migrate};

const TIMEOUT: Duration = Duration::from_secs(8);

pub(crate) struct Store {
    pub(crate) project: String,
    pub(crate) engine: Engine,
    pool: Pool,
    /// Set once the store exists and has this release's version.
    is_migrated: Arc<OnceCell<()>>,
}

impl Store {
    pub(crate) fn new(url: &str, directory: &Path, project: &str) -> std::result::Result<Self, String> {
        let (pool, engine) = match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => {
                let url = UrlParameters::POSTGRES.read(url, directory)?;
                (Pool::postgres(&url).map_err(|error| error.to_string())?, Engine::Postgres)
            }
            Some(("sqlite", path)) => {
                let path = path.strip_prefix("//").unwrap_or(path);
                if path.is_empty() || path.contains('?') || path == ":memory:" {
                    return Err(format!("it must name a file and no parameters, like \"{}\"", crate::DEFAULT_URL));
                }
                let file = directory.join(&*percent_decode_str(path).decode_utf8_lossy());
                (Pool::sqlite(&file), Engine::Sqlite(file))
            }
            _ => return Err("it must start with sqlite:// or postgres://".to_owned()),
        };
        Ok(Self { project: project.to_owned(), engine, pool, is_migrated: Arc::default() })
    }

    /// Whether it can be used without being created.
    pub(crate) fn exists(&self) -> bool {
        !matches!(&self.engine, Engine::Sqlite(file) if !file.exists())
    }

    /// Creates and migrates the store first, if need be.
    pub(crate) async fn pool(&self) -> Result<&Pool> {
        if !self.is_migrated.initialized() {
            let (is_migrated, pool, engine) = (Arc::clone(&self.is_migrated), self.pool.clone(), self.engine.clone());
            // A large store's migration takes longer than any caller waits, so it goes on without them.
            let migration = async move { is_migrated.get_or_try_init(|| open(&pool, &engine)).await.copied() };
            tokio::spawn(migration).await.map_err(|error| Error::Unavailable(error.to_string()))??;
        }
        Ok(&self.pool)
    }

    /// Neither creates nor migrates it.
    pub(crate) fn pool_without_migrating(&self) -> Result<&Pool> {
        self.exists().then_some(&self.pool).ok_or_else(|| Error::Unavailable("it does not exist yet".to_owned()))
    }

    pub(crate) async fn begin(&self) -> Result<Transaction> {
        Ok(self.pool().await?.acquire().await?.begin().await?)
    }

    pub(crate) async fn check(&self) -> Result<()> {
        if let Engine::Sqlite(file) = &self.engine {
            check_folder(file)?;
        }
        if !self.exists() {
            return Ok(());
        }
        with_timeout(async {
            self.pool.try_connecting().await?;
            migrate::check(&mut self.pool.acquire().await?, &self.engine).await
        })
        .await
    }
}

/// SQLite writes side files, so it needs the folder even when the file exists.
fn check_folder(file: &Path) -> Result<()> {
    let folder = file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    if !folder.is_dir() {
        return Err(Error::Unavailable(format!("there is no folder {}", folder.display())));
    }
    tempfile::tempfile_in(folder).map(drop).map_err(|error| {
        Error::Unavailable(format!(
            "the folder {} cannot be written ({}); name a file elsewhere, as in \
             ops.url = \"sqlite:///var/lib/cortex/ops.db\", or a PostgreSQL database",
            folder.display(),
            error.kind(),
        ))
    })
}

async fn open(pool: &Pool, engine: &Engine) -> Result<()> {
    if let Engine::Sqlite(file) = engine {
        check_folder(file)?;
        create_private(file)?;
    }
    with_timeout(async { Ok(pool.try_connecting().await?) }).await?;
    migrate::run(pool.acquire().await?, engine).await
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

pub(crate) async fn with_timeout<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let timed_out = |_| Error::Unavailable(format!("it did not answer within {TIMEOUT:?}"));
    tokio::time::timeout(TIMEOUT, work).await.map_err(timed_out)?
}
