//! A database server's URL. sqlx ignores a parameter that it does not know, so a misspelt one could turn TLS off.

use std::path::Path;

use url::Url;

use crate::names::quoted;

/// The parameters that one driver takes.
pub(super) struct Parameters {
    authority_file: &'static [&'static str],
    others: &'static [&'static str],
    /// The mode that encrypts and checks nothing, and the one that checks the certificate's authority.
    modes: (&'static str, &'static str),
}

const MODE: &[&str] = &["sslmode", "ssl-mode"];
const CLIENT_FILES: &[&str] = &["sslcert", "ssl-cert", "sslkey", "ssl-key"];

pub(super) const POSTGRES: Parameters = Parameters {
    authority_file: &["sslrootcert", "ssl-ca"],
    others: &["host", "hostaddr", "port", "dbname", "user", "password", "application_name", "options"],
    modes: ("require", "verify-ca"),
};

pub(super) const MYSQL: Parameters = Parameters {
    authority_file: &["ssl-ca", "sslca"],
    others: &["socket", "charset"],
    modes: ("required", "verify_ca"),
};

impl Parameters {
    /// Finds the files from `directory`. Naming an authority makes it be checked, as in each engine's own client.
    pub(super) fn read(&self, url: &str, directory: &Path) -> Result<Url, String> {
        let mut url = Url::parse(url)
            .map_err(|error| format!("it is not a URL: {error}; write a #, / or ? in a password as %23, %2F or %3F"))?;
        let mut pairs: Vec<_> = url.query_pairs().into_owned().collect();
        for (key, value) in &mut pairs {
            let is_in = |keys: &[&str]| keys.contains(&key.as_str());
            if is_in(self.authority_file) || is_in(CLIENT_FILES) {
                let file = directory.join(&*value);
                std::fs::File::open(&file)
                    .map_err(|error| format!("cannot read {key}, {}: {error}", file.display()))?;
                *value = file.to_string_lossy().into_owned();
            } else if !is_in(MODE) && !is_in(self.others) {
                let known = [MODE, self.authority_file, CLIENT_FILES, self.others].concat().join(", ");
                return Err(format!("the parameter {} is unknown; these are known: {known}", quoted(key)));
            }
        }
        let last = |keys: &[&str]| pairs.iter().rfind(|(key, _)| keys.contains(&key.as_str())).map(|(_, value)| value);
        if last(self.authority_file).is_some() && last(MODE).is_none_or(|mode| mode.eq_ignore_ascii_case(self.modes.0))
        {
            pairs.push((MODE[0].to_owned(), self.modes.1.to_owned()));
        }
        url.query_pairs_mut().clear().extend_pairs(pairs);
        Ok(url)
    }
}
