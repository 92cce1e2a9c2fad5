//! The configuration file: typed sections out of it, and line numbers back into it.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::de::{DeTable, DeValue};
use toml::{Spanned, Table, Value};

use crate::problems::Step;
use crate::{Files, Location, Problems, substitute};

/// A configuration file that is valid TOML.
pub struct Document {
    path: PathBuf,
    text: String,
    root: Table,
    files: Files,
}

/// Every problem of a configuration, one to a line, each with its file, line, column and key.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct Report(Vec<String>);

impl Document {
    /// Reads and parses the file. `files` gets to know it, and each other file that is read for it.
    pub fn load(path: &Path, files: &Files) -> Result<Self, Report> {
        let text =
            files.read(path).map_err(|error| Report(vec![format!("{}: cannot read it: {error}", path.display())]))?;
        Ok(Self { files: files.clone(), ..Self::parse(path, &text)? })
    }

    /// Parses `text` as if it were the file at `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self, Report> {
        let text = text.trim_start_matches('\u{feff}').to_owned();
        let mut document = Self { path: path.to_owned(), text, root: Table::new(), files: Files::default() };
        document.root = document.text.parse().map_err(|error: toml::de::Error| {
            let position = document.position(error.span().map(|span| span.start));
            Report(vec![format!("{position}: {}", error.message())])
        })?;
        Ok(document)
    }

    /// The folder that relative paths start from.
    pub fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// The text of a file that the configuration names.
    pub fn read_file(&self, name: &str) -> Result<String, String> {
        let text =
            self.files.read(&self.directory().join(name)).map_err(|error| format!("cannot read {name}: {error}"))?;
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    }

    /// Whether the file has this top-level key.
    pub fn has(&self, name: &str) -> bool {
        self.root.contains_key(name)
    }

    /// Reports each top-level key that is not among `known`.
    pub fn allow_only(&self, known: &[&str], problems: &mut Problems) {
        for name in self.root.keys().filter(|name| !known.contains(&name.as_str())) {
            problems.add(Location::section(name), format!("unknown key, expected one of `{}`", known.join("`, `")));
        }
    }

    /// Reads one top-level key, or gives the default when it is absent.
    ///
    /// Serde stops at its first error, so each offending key is reported, dropped, and the rest read again.
    pub fn section<T: DeserializeOwned + Default>(&self, name: &str, problems: &mut Problems) -> T {
        let Some(mut value) = self.root.get(name).cloned() else { return T::default() };
        let section = Location::section(name);
        substitute::fill(&mut value, &section, &|file| self.read_file(file), problems);
        loop {
            let error = match serde_path_to_error::deserialize(value.clone()) {
                Ok(settings) => return settings,
                Err(error) => error,
            };
            let mut location = error.path().iter().fold(section.clone(), |location, segment| match segment {
                Segment::Seq { index } => location.index(*index),
                Segment::Map { key } => location.key(key),
                Segment::Enum { .. } | Segment::Unknown => location,
            });
            let message = error.inner().message();
            let missing = message.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`'));
            match missing {
                Some(key) => problems.add_unreadable(location.key(key), "this key is required"),
                None => problems.add_unreadable(location.clone(), message.replace("unknown field", "unknown key")),
            }
            // Dropping an entry of a list would renumber the others, so the whole list goes.
            while let Some(Step::Index(_)) = location.0.last() {
                location.0.pop();
            }
            if remove(&mut value, &location.0[1..]).is_none() {
                return T::default();
            }
        }
    }

    /// Fails with the problems in the order of the file, if there are any.
    pub fn verdict(&self, problems: Problems) -> Result<(), Report> {
        if problems.is_empty() {
            return Ok(());
        }
        let (root, _) = DeTable::parse_recoverable(&self.text);
        let root = Spanned::new(root.span(), DeValue::Table(root.into_inner()));
        let mut located: Vec<_> = problems.found.iter().map(|problem| (locate(&root, &problem.0), problem)).collect();
        located.sort_by_key(|(offset, _)| *offset);
        let line = |(offset, (location, message)): (_, &(Location, String))| {
            format!("{}: {location}: {message}", self.position(offset))
        };
        Err(Report(located.into_iter().map(line).collect()))
    }

    fn position(&self, offset: Option<usize>) -> String {
        let path = self.path.display();
        let Some(before) = offset.and_then(|offset| self.text.get(..offset)) else { return path.to_string() };
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|character| *character != '\n').count() + 1;
        format!("{path}:{line}:{column}")
    }
}

fn remove(mut value: &mut Value, steps: &[Step]) -> Option<Value> {
    let (Step::Key(last), parents) = steps.split_last()? else { return None };
    for step in parents {
        value = match step {
            Step::Key(key) => value.get_mut(key)?,
            Step::Index(index) => value.get_mut(index)?,
        };
    }
    value.as_table_mut()?.remove(last)
}

/// The offset of the deepest part of `location` that the file has.
fn locate(mut value: &Spanned<DeValue<'_>>, location: &Location) -> Option<usize> {
    let mut offset = None;
    for step in &location.0 {
        let found = match (step, value.get_ref()) {
            (Step::Key(name), DeValue::Table(table)) => {
                table.iter().find(|(key, _)| key.get_ref() == name).map(|(key, entry)| (key.span(), entry))
            }
            (Step::Index(index), DeValue::Array(entries)) => entries.get(*index).map(|entry| (entry.span(), entry)),
            _ => None,
        };
        let Some((span, entry)) = found else { break };
        (offset, value) = (Some(span.start), entry);
    }
    offset
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, Default, Deserialize, PartialEq)]
    #[serde(default, deny_unknown_fields)]
    struct Shelf {
        width: u32,
        height: u32,
        jars: Vec<Jar>,
    }

    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(deny_unknown_fields)]
    struct Jar {
        label: String,
    }

    #[test]
    fn lists_every_problem_by_line_and_keeps_what_is_sound() {
        let text =
            "\u{feff}[shelf]\r\ndepth = 1\r\nwidth = \"wide\"\r\nheight = 4\r\njars = [{ label = 7 }]\r\n[shelv]\r\n";
        let document = Document::parse(Path::new("a.toml"), text).unwrap();
        let mut problems = Problems::default();
        document.allow_only(&["shelf"], &mut problems);
        let shelf: Shelf = document.section("shelf", &mut problems);
        assert_eq!(shelf, Shelf { height: 4, ..Shelf::default() });
        assert_eq!(
            document.verdict(problems).unwrap_err().0,
            [
                "a.toml:2:1: shelf.depth: unknown key `depth`, expected one of `width`, `height`, `jars`",
                "a.toml:3:1: shelf.width: invalid type: string \"wide\", expected u32",
                "a.toml:5:11: shelf.jars[0].label: invalid type: integer `7`, expected a string",
                "a.toml:6:2: shelv: unknown key, expected one of `shelf`",
            ]
        );
    }

    #[test]
    fn a_syntax_error_has_its_line() {
        let report = Document::parse(Path::new("a.toml"), "a = 1\nb = \n").err().unwrap();
        assert!(report.to_string().starts_with("a.toml:2:5: "), "{report}");
    }
}
