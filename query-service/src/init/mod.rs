//! Proposes a first configuration from a database's schema.

mod access;
mod exposure;
mod text;

use std::path::Path;

use self::access::Rule;
use crate::engines;
use crate::settings::DatabaseSettings;

/// A commented configuration for someone to read and finish.
#[derive(Debug)]
#[non_exhaustive]
pub struct Proposal {
    /// The file's text.
    pub text: String,
    /// How many datasets have a rule.
    pub datasets: usize,
    /// How many more are commented out, for want of one.
    pub undecided: usize,
}

impl Proposal {
    /// Reads the schema at `url`. The text gives the URL as `url_setting`. With `public`, every dataset is public.
    pub async fn new(url: &str, url_setting: &str, public: bool) -> Result<Self, String> {
        let (database, schema) = engines::open(url, &DatabaseSettings::default(), Path::new(""), &[]).await?;
        let candidates = exposure::candidates(&schema);
        if candidates.is_empty() {
            return Err("the database has no table or view that this role may read".to_owned());
        }
        let access = match public {
            true => access::all_public(&candidates),
            false => access::propose(&candidates, &schema, &*database.dialect),
        };
        let undecided = access.rules.iter().filter(|rule| matches!(rule, Rule::Undecided)).count();
        Ok(Self {
            text: text::write(url_setting, &candidates, &access),
            datasets: candidates.len() - undecided,
            undecided,
        })
    }
}
