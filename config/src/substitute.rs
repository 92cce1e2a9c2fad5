//! Fills `${NAME}` and `${file:PATH}` into strings. `$${` stands for a literal `${`.

use std::env::{self, VarError};

use toml::Value;

use crate::{Location, Problems};

/// Gives a file's text, or why it cannot.
type ReadFile<'r> = &'r dyn Fn(&str) -> Result<String, String>;

/// A string that cannot be filled is reported and left as it is.
pub(crate) fn fill(value: &mut Value, location: &Location, read_file: ReadFile<'_>, problems: &mut Problems) {
    match value {
        Value::String(text) => match fill_text(text, read_file) {
            Ok(filled) => *text = filled,
            Err(message) => problems.add_unreadable(location.clone(), message),
        },
        Value::Array(entries) => {
            for (index, entry) in entries.iter_mut().enumerate() {
                fill(entry, &location.index(index), read_file, problems);
            }
        }
        Value::Table(table) => {
            for (key, entry) in table.iter_mut() {
                fill(entry, &location.key(key), read_file, problems);
            }
        }
        _ => {}
    }
}

fn fill_text(mut rest: &str, read_file: ReadFile<'_>) -> Result<String, String> {
    let mut filled = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        filled.push_str(before);
        if before.ends_with('$') {
            filled.push('{');
            rest = after;
            continue;
        }
        let (name, after) = after.split_once('}').ok_or("a \"${\" has no closing \"}\"; write \"$${\" to keep it")?;
        filled.push_str(&look_up(name, read_file)?);
        rest = after;
    }
    Ok(filled + rest)
}

fn look_up(name: &str, read_file: ReadFile<'_>) -> Result<String, String> {
    let Some(file) = name.strip_prefix("file:") else {
        return env::var(name).map_err(|error| match error {
            VarError::NotPresent => format!("the environment variable {name} is not set"),
            VarError::NotUnicode(_) => format!("the environment variable {name} is not UTF-8"),
        });
    };
    Ok(read_file(file)?.trim_end_matches(['\r', '\n']).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Document;

    #[test]
    fn fills_variables_and_files_once() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("key"), "\u{feff}a${B}\r\n").unwrap();
        let filled = fill_text("${CARGO_PKG_NAME}/${file:key}/$${kept}/$5", &|file| {
            Document::parse(&directory.path().join("a.toml"), "").unwrap().read_file(file)
        });
        assert_eq!(filled.unwrap(), "cortex-host-config/a${B}/${kept}/$5");
    }

    #[test]
    fn names_what_is_missing() {
        let refusal = |text| {
            fill_text(text, &|file| Document::parse("a.toml".as_ref(), "").unwrap().read_file(file)).unwrap_err()
        };
        assert_eq!(refusal("${NO_SUCH_SETTING}"), "the environment variable NO_SUCH_SETTING is not set");
        assert!(refusal("${file:absent}").starts_with("cannot read absent: "));
        assert!(refusal("${OPEN").contains("no closing"));
    }
}
