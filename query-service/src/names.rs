//! The rule for names.

pub(crate) use cortex_host_config::hints::{listing, nearest, quoted, suggestion};

pub(crate) const NAME_RULE: &str =
    "a name starts with a letter, goes on with letters, digits or _, and has at most 64 characters";

pub(crate) const MAX_NAME: usize = 64;

pub(crate) fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME
        && text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
