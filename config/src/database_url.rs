//! A database server's URL. sqlx ignores a parameter that it does not know, so a misspelt one could turn TLS off.

use std::path::Path;

use url::Url;

/// The parameters that one driver takes in its URL.
pub struct UrlParameters {
    authority_file: &'static [&'static str],
    others: &'static [&'static str],
    /// Other clients' parameters, which hosted databases put in their URLs. The host has its own way for each.
    ignored: &'static [&'static str],
    /// The mode that encrypts and checks nothing, and the one that checks the certificate's authority.
    modes: (&'static str, &'static str),
}

const MODE: &[&str] = &["sslmode", "ssl-mode"];
const CLIENT_FILES: &[&str] = &["sslcert", "ssl-cert", "sslkey", "ssl-key"];

impl UrlParameters {
    /// PostgreSQL's.
    pub const POSTGRES: Self = Self {
        authority_file: &["sslrootcert", "ssl-ca"],
        others: &["host", "hostaddr", "port", "dbname", "user", "password", "application_name", "options"],
        ignored: &["connect_timeout", "connection_limit", "pool_timeout", "pgbouncer", "supa"],
        modes: ("require", "verify-ca"),
    };

    /// MySQL's and MariaDB's.
    pub const MYSQL: Self = Self {
        authority_file: &["ssl-ca", "sslca"],
        others: &["socket", "charset"],
        ignored: &["connect_timeout", "connection_limit", "pool_timeout"],
        modes: ("required", "verify_ca"),
    };

    /// Finds the files from `directory`. Naming an authority makes it be checked, as in each engine's own client.
    pub fn read(&self, url: &str, directory: &Path) -> Result<Url, String> {
        let mut url = Url::parse(url)
            .map_err(|error| format!("it is not a URL: {error}; write a #, / or ? in a password as %23, %2F or %3F"))?;
        self.translate(&mut url)?;
        Self::find_files(&mut url, directory);
        let known = [MODE, self.authority_file, CLIENT_FILES, self.others].concat();
        for (key, value) in url.query_pairs() {
            if !known.contains(&&*key) {
                return Err(format!("the parameter '{key}' is unknown; these are known: {}", known.join(", ")));
            }
            if names_a_file(&key) {
                std::fs::File::open(&*value).map_err(|error| format!("cannot read {key}, {value}: {error}"))?;
            }
        }
        let last =
            |keys: &[&str]| url.query_pairs().filter(|(key, _)| keys.contains(&&**key)).last().map(|pair| pair.1);
        if last(self.authority_file).is_some() && last(MODE).is_none_or(|mode| mode.eq_ignore_ascii_case(self.modes.0))
        {
            url.query_pairs_mut().append_pair(MODE[0], self.modes.1);
        }
        Ok(url)
    }

    /// Rewrites what other clients take into what the driver does.
    fn translate(&self, url: &mut Url) -> Result<(), String> {
        let is_postgres = url.scheme().starts_with("postgres");
        let (mut pairs, mut must_verify) = (Vec::new(), false);
        for (key, value) in url.query_pairs().into_owned() {
            match (key.as_str(), value.as_str()) {
                (key, _) if self.ignored.contains(&key) => {}
                // The driver cannot bind the channel. Checking the server's name keeps out a go-between just as well.
                ("channel_binding", "require") | ("sslrootcert", "system") if is_postgres => must_verify = true,
                ("channel_binding", "prefer" | "disable") if is_postgres => {}
                ("schema", "public") if is_postgres => {}
                ("schema", name) if is_postgres => {
                    if name.is_empty() || name.contains(|letter: char| !letter.is_alphanumeric() && letter != '_') {
                        return Err("the parameter 'schema' takes only letters, digits and underscores".to_owned());
                    }
                    pairs.push(("options".to_owned(), format!("-c search_path=\"{name}\"")));
                }
                _ => pairs.push((key, value)),
            }
        }
        pairs.extend(must_verify.then(|| (MODE[0].to_owned(), "verify-full".to_owned())));
        url.query_pairs_mut().clear().extend_pairs(pairs);
        Ok(())
    }

    /// Makes each relative path among any driver's parameters start from `directory`.
    pub fn find_files(url: &mut Url, directory: &Path) {
        let mut pairs: Vec<_> = url.query_pairs().into_owned().collect();
        for (_, path) in pairs.iter_mut().filter(|(key, path)| names_a_file(key) && path != "system") {
            *path = directory.join(&*path).to_string_lossy().into_owned();
        }
        url.query_pairs_mut().clear().extend_pairs(pairs);
    }
}

fn names_a_file(key: &str) -> bool {
    let of_authorities = [UrlParameters::POSTGRES, UrlParameters::MYSQL].map(|driver| driver.authority_file);
    of_authorities.iter().chain([&CLIENT_FILES]).any(|keys| keys.contains(&key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hosted_databases_url_is_taken_and_loses_no_protection() {
        for (given, expected) in [
            ("sslmode=require&channel_binding=require", "sslmode=require&sslmode=verify-full"),
            ("sslrootcert=system", "sslmode=verify-full"),
            ("pgbouncer=true&connect_timeout=15&schema=public", ""),
            ("schema=Shop", "options=-c+search_path%3D%22Shop%22"),
        ] {
            let url = UrlParameters::POSTGRES.read(&format!("postgres://db/shop?{given}"), Path::new("")).unwrap();
            assert_eq!(url.query(), Some(expected));
        }
    }
}
