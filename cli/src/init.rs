//! `cortex-host init`.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use cortex_host_config::UrlParameters;
use cortex_host_query_service::Proposal;
use url::Url;

use crate::stdio::print;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Such as sqlite://shop.db, postgres://reader@db/shop or mysql://reader@db/shop
    #[arg(long, value_name = "URL")]
    database: String,
    /// The file to write, which must not exist
    #[arg(long, value_name = "FILE", default_value = "cortex.toml")]
    out: PathBuf,
    /// Let every identified user see every row
    #[arg(long)]
    public: bool,
}

pub(crate) async fn run(Arguments { database, out, public }: Arguments) -> anyhow::Result<()> {
    let is_elsewhere = out.parent().is_some_and(|folder| !folder.as_os_str().is_empty());
    let url = if is_elsewhere { with_absolute_paths(&database)? } else { database.clone() };
    let has_password = Url::parse(&url)
        .is_ok_and(|url| url.password().is_some() || url.query_pairs().any(|(key, _)| key == "password"));
    // The configuration is meant to be committed, so a password goes beside it.
    let url_file = has_password.then(|| out.with_extension("database-url"));
    for file in [&out].into_iter().chain(&url_file) {
        ensure!(!file.exists(), "{} exists already; move it away, or choose another name with --out", file.display());
    }
    let url_setting = match url_file.as_ref().and_then(|file| file.file_name()) {
        Some(name) => format!("${{file:{}}}", name.display()),
        None => url.replace("${", "$${"),
    };
    let proposal =
        Proposal::new(&database, &url_setting, public).await.map_err(|cause| anyhow!("--database: {cause}"))?;

    create(&out, &proposal.text, 0o666)?;
    let mut report = vec![format!("Wrote {}. Datasets with a rule: {}.", out.display(), proposal.datasets)];
    if proposal.undecided > 0 {
        report.push(format!("Commented out until you say who sees their rows: {}.", proposal.undecided));
    }
    if let Some(file) = url_file {
        create(&file, &format!("{url}\n"), 0o600)?;
        report.push(format!(
            "The URL has a password, so it is in {}. Keep that file out of version control.",
            file.display()
        ));
    }
    report.push(format!("Next, decide each TODO in it, and run: cortex-host check --config {}", out.display()));
    print(report.join("\n").as_bytes())
}

/// The configuration's relative paths start from its own folder, and the command line's from this one.
fn with_absolute_paths(url: &str) -> anyhow::Result<String> {
    let here = std::path::absolute(".")?;
    if let Some(path) = url.strip_prefix("sqlite://").or(url.strip_prefix("sqlite:")) {
        let folder = here.to_string_lossy().replace('%', "%25").replace('?', "%3F");
        return Ok(if Path::new(path).is_absolute() { url.to_owned() } else { format!("sqlite://{folder}/{path}") });
    }
    let Some(mut parsed) = Url::parse(url).ok().filter(|url| url.query().is_some()) else { return Ok(url.to_owned()) };
    UrlParameters::find_files(&mut parsed, &here);
    Ok(parsed.into())
}

fn create(file: &Path, text: &str, _mode: u32) -> anyhow::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, _mode);
    let written = options.write(true).create_new(true).open(file).and_then(|mut new| new.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write {}", file.display()))
}
