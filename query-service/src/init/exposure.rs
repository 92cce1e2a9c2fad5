//! Which tables and columns a first configuration shows, and by what names.

use std::collections::HashSet;

use heck::{ToLowerCamelCase, ToSnakeCase};

use crate::catalog::MAX_COLUMNS;
use crate::names::{MAX_NAME, is_name};
use crate::schema::{Schema, Storage, Table, TableColumn};
use crate::settings::{ColumnSettings, DatasetSettings, DeclaredType};
use crate::value::Type;

/// Each is a word of a column's name, or two words in a row.
const SECRET_WORDS: &[&str] = &[
    "accesskey",
    "activationkey",
    "apikey",
    "authkey",
    "backupcode",
    "cardnumber",
    "credential",
    "creditcard",
    "cvc",
    "cvv",
    "digest",
    "encrypted",
    "encryptionkey",
    "hash",
    "hashed",
    "jwt",
    "otp",
    "pass",
    "passcode",
    "passphrase",
    "passwd",
    "pin",
    "privatekey",
    "pw",
    "pwd",
    "recoverycode",
    "resetcode",
    "salt",
    "securityanswer",
    "securitystamp",
    "sessiondata",
    "sessionkey",
    "signingkey",
    "socialsecurity",
    "ssn",
    "totp",
    "verificationcode",
];

/// These count inside a word too, as in `passwordhash`.
const SECRET_PARTS: &[&str] = &["password", "token", "secret"];

/// In a table that is named for secrets or for sessions, these columns hold them.
const SECRET_CONTENTS: &[&str] = &["code", "data", "id", "key", "payload", "sess", "session_id", "sid", "value"];

/// A table as a dataset that has no rule yet.
pub(super) struct Candidate<'s> {
    pub(super) name: String,
    /// Its position in the schema.
    pub(super) position: usize,
    pub(super) table: &'s Table,
    pub(super) settings: DatasetSettings,
    pub(super) secrets: Vec<&'s str>,
    /// Columns of a type that is not read, and those past the limit.
    pub(super) others_left_out: Vec<&'s str>,
}

pub(super) fn candidates(schema: &Schema) -> Vec<Candidate<'_>> {
    let mut tables: Vec<_> =
        schema.tables.iter().enumerate().filter(|(_, table)| !table.is_partition && table.fault.is_none()).collect();
    // Those on the search path choose their names first.
    tables.sort_by_key(|(_, table)| (!table.on_search_path, &table.name.schema));
    let mut names = Names::default();
    let mut candidates = Vec::new();
    for (position, table) in tables {
        let mut candidate = expose(position, table);
        if candidate.settings.only.iter().flatten().next().is_none() {
            continue;
        }
        let own = &table.name.name;
        let is_taken = names.0.contains(&own.to_lower_camel_case());
        candidate.name = match table.name.schema.as_ref().filter(|_| is_taken && !table.on_search_path) {
            Some(schema) => names.take(&format!("{schema} {own}"), "table"),
            None => names.take(own, "table"),
        };
        candidate.settings.table = Some(own.clone()).filter(|own| *own != candidate.name);
        candidate.settings.schema = table.name.schema.clone().filter(|_| !table.on_search_path);
        candidates.push(candidate);
    }
    candidates
}

fn expose(position: usize, table: &Table) -> Candidate<'_> {
    let (mut secrets, mut others_left_out, mut shown) = (Vec::new(), Vec::new(), Vec::new());
    let holds_secrets =
        looks_secret(&table.name.name, Type::Text) || table.name.name.to_lowercase().contains("session");
    for column in table.columns.iter().filter(|column| column.granted) {
        let is_their_secret = holds_secrets && SECRET_CONTENTS.contains(&column.name.to_snake_case().as_str());
        match if column.storage == Storage::PackedUuid { Ok(Type::Text) } else { column.ty.clone() } {
            Ok(ty) if looks_secret(&column.name, ty) || (is_their_secret && ty == Type::Text) => {
                secrets.push(column.name.as_str())
            }
            Ok(_) if shown.len() < MAX_COLUMNS => shown.push(column),
            _ => others_left_out.push(column.name.as_str()),
        }
    }
    // Every natural name is reserved, or `only` would take in a column that is meant to stay out.
    let natural = |column: &TableColumn| column.name.to_lower_camel_case();
    let mut names = Names(table.columns.iter().flat_map(|column| [natural(column), column.name.clone()]).collect());
    let mut settings = DatasetSettings::default();
    let mut only = Vec::new();
    for (index, column) in shown.iter().enumerate() {
        let name = natural(column);
        let is_rival = |other: &TableColumn| other.name != column.name && natural(other) == name;
        let rivals = table.columns.iter().filter(|other| is_rival(other)).count();
        let is_first_of_shown = shown.iter().filter(|other| is_rival(other)).count() == rivals
            && !shown[..index].iter().any(|other| is_rival(other));
        let is_renamed = !is_name(&name) || !is_first_of_shown;
        let name = if is_renamed { names.take(&column.name, "column") } else { name };
        let ty = column.ty.is_err().then_some(DeclaredType::String);
        if is_renamed || ty.is_some() {
            let configured =
                ColumnSettings { column: is_renamed.then(|| column.name.clone()), ty, ..Default::default() };
            settings.columns.insert(name.clone(), configured);
        }
        only.push(name);
    }
    settings.only = Some(only);
    Candidate { name: String::new(), position, table, settings, secrets, others_left_out }
}

/// A date or a boolean only tells of a secret, and a number of tokens is none.
fn looks_secret(name: &str, ty: Type) -> bool {
    let name = name.to_snake_case();
    let words: Vec<_> = name
        .split('_')
        .map(|word| word.strip_suffix('s').filter(|stem| !stem.ends_with('s')).unwrap_or(word))
        .collect();
    let mut phrases = words.iter().map(|word| (*word).to_owned()).chain(words.windows(2).map(<[_]>::concat));
    let is_named_so = phrases.any(|phrase| SECRET_WORDS.contains(&phrase.as_str()));
    match ty {
        Type::Text => is_named_so || SECRET_PARTS.iter().any(|part| name.replace("secretar", "").contains(part)),
        _ => is_named_so && ty.is_number(),
    }
}

#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    /// The legal name nearest to `wanted` that is still free. One that would not start with a letter starts with `kind`.
    fn take(&mut self, wanted: &str, kind: &str) -> String {
        let ascii = deunicode::deunicode(wanted);
        let mut stem = ascii.to_lower_camel_case();
        if !stem.starts_with(|first: char| first.is_ascii_alphabetic()) {
            stem = format!("{kind} {ascii}").to_lower_camel_case();
        }
        let numbered = |number: usize| {
            let suffix = if number == 1 { String::new() } else { number.to_string() };
            stem.chars().take(MAX_NAME - suffix.len()).chain(suffix.chars()).collect::<String>()
        };
        (1..).map(numbered).find(|name| self.0.insert(name.clone())).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_secrets_from_their_neighbours() {
        for name in [
            "password_hash",
            "PASSWORDHASH",
            "apiKey",
            "api_keys",
            "refresh_token",
            "SecurityStamp",
            "pin",
            "otp_backup_codes",
        ] {
            assert!(looks_secret(name, Type::Text), "{name}");
        }
        for name in ["shipping", "secretary", "hashtag", "address", "key", "passport_country"] {
            assert!(!looks_secret(name, Type::Text), "{name}");
        }
        assert!(looks_secret("card_pin", Type::Integer));
        assert!(!looks_secret("prompt_tokens", Type::Integer) && !looks_secret("password_changed_at", Type::Instant));
    }
}
