//! Tells by their names which columns hold secrets. Those are served only if the configuration names them.

use heck::ToSnakeCase;

use crate::schema::{Table, TableColumn};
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

pub(crate) fn holds_a_secret(table: &Table, column: &TableColumn, ty: Type) -> bool {
    let is_of_secrets = |name: &str| looks_secret(name, Type::Text) || name.to_lowercase().contains("session");
    let is_their_content = ty == Type::Text && SECRET_CONTENTS.contains(&column.name.to_snake_case().as_str());
    looks_secret(&column.name, ty) || (is_their_content && is_of_secrets(&table.name.name))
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
