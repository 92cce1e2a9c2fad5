//! Fills `${NAME}` and `${file:PATH}` into strings. `$${` stands for a literal `${`.

use std::env::{self, VarError};

use toml::Value;

use crate::{Document, Location, Problems};

/// A string that cannot be filled is reported and left as it is.
pub(crate) fn fill(value: &mut Value, place: &Location, document: &Document, problems: &mut Problems) {
    match value {
        Value::String(text) => match fill_text(text, document) {
            Ok(filled) => *text = filled,
            Err(message) => problems.add_unreadable(place.clone(), message),
        },
        Value::Array(entries) => {
            for (index, entry) in entries.iter_mut().enumerate() {
                fill(entry, &place.index(index), document, problems);
            }
        }
        Value::Table(table) => {
            for (key, entry) in table.iter_mut() {
                fill(entry, &place.key(key), document, problems);
            }
        }
        _ => {}
    }
}

fn fill_text(mut rest: &str, document: &Document) -> Result<String, String> {
    let mut filled = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        filled.push_str(before);
        if before.ends_with('$') {
            filled.push('{');
            rest = after;
            continue;
        }
        let (name, after) = after.split_once('}').ok_or("a \"${\" has no closing \"}\"; write \"$${\" to keep it")?;
        filled.push_str(&look_up(name, document)?);
        rest = after;
    }
    Ok(filled + rest)
}

fn look_up(name: &str, document: &Document) -> Result<String, String> {
    let Some(file) = name.strip_prefix("file:") else {
        return env::var(name).map_err(|error| match error {
            VarError::NotPresent => format!("the environment variable {name} is not set"),
            VarError::NotUnicode(_) => format!("the environment variable {name} is not UTF-8"),
        });
    };
    Ok(document.read_file(file)?.trim_end_matches(['\r', '\n']).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fills_variables_and_files_once() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("key"), "\u{feff}a${B}\r\n").unwrap();
        let filled = fill_text(
            "${CARGO_PKG_NAME}/${file:key}/$${kept}/$5",
            &Document::parse(&directory.path().join("a.toml"), "").unwrap(),
        );
        assert_eq!(filled.unwrap(), "cortex-host-config/a${B}/${kept}/$5");
    }

    #[test]
    fn names_what_is_missing() {
        let refusal = |text| fill_text(text, &Document::parse("a.toml".as_ref(), "").unwrap()).unwrap_err();
        assert_eq!(refusal("${NO_SUCH_SETTING}"), "the environment variable NO_SUCH_SETTING is not set");
        assert!(refusal("${file:absent}").starts_with("cannot read absent: "));
        assert!(refusal("${OPEN").contains("no closing"));
    }
}
