//! A dataset's columns: the table's, less what is excluded or cannot be read, then the computed ones.

use cortex_host_config::{Location, Problems};
use heck::ToLowerCamelCase;
use indexmap::IndexMap;

use super::template::Context;
use super::{Column, Field, Template, holds_a_secret};
use crate::claims::DeclaredClaims;
use crate::names::{NAME_RULE, is_name, quoted, suggestion};
use crate::schema::{Storage, Table, TableColumn};
use crate::settings::{ColumnSettings, DatasetSettings, DeclaredType};
use crate::syntax::Grammar;
use crate::value::Type;

pub(crate) const MAX_COLUMNS: usize = 200;
const MAX_DESCRIPTION: usize = 200;
const MAX_VALUES: usize = 100;
const MAX_VALUE_LENGTH: usize = 200;

pub(super) fn check_settings(dataset: &DatasetSettings, location: &Location, problems: &mut Problems) {
    for (name, column) in &dataset.columns {
        let location = location.key("columns").key(name);
        if column.is_named_here() && !is_name(name) {
            problems.add(location.clone(), NAME_RULE);
        }
        if column.sql.is_some() && column.column.is_some() {
            problems.add(location.key("column"), "a column has either this or sql");
        }
        if column.sql.is_some() && column.ty.is_none() {
            problems.add(location.key("type"), "a computed column needs a type");
        }
        if column.description.as_ref().is_some_and(|text| text.chars().count() > MAX_DESCRIPTION) {
            problems.add(location.key("description"), format!("it has more than {MAX_DESCRIPTION} characters"));
        }
        if column.values.as_ref().is_some_and(|values| !can_be_listed(values)) {
            let rule = format!("list 1 to {MAX_VALUES} values, each of 1 to {MAX_VALUE_LENGTH} characters");
            problems.add(location.key("values"), rule);
        }
    }
}

pub(super) fn build(
    settings: &DatasetSettings,
    table: &Table,
    context: Context<'_>,
    location: &Location,
    problems: &mut Problems,
) -> IndexMap<String, Column> {
    check_names(settings, table, location, problems);
    let mut candidates = stored(settings, table, context.dialect, location, problems);
    candidates.extend(computed(settings, table, context, location, problems));

    let mut columns = IndexMap::<String, Column>::new();
    for mut column in candidates {
        if let Some(first) = columns.get(&column.name) {
            let [first, second] = [first, &column].map(|column| match column.field.table_name() {
                Some(name) => format!("the table's {}", quoted(name)),
                None => "the computed column".to_owned(),
            });
            let name = quoted(&column.name);
            let message = format!(
                "{first} and {second} are both named {name}; rename one, or exclude it by its name in the table"
            );
            problems.add(location.clone(), message);
            continue;
        }
        if let Some(settings) = settings.columns.get(&column.name) {
            let location = location.key("columns").key(&column.name);
            annotate(&mut column, settings, context.claims, &location, problems);
        }
        columns.insert(column.name.clone(), column);
    }
    if !(1..=MAX_COLUMNS).contains(&columns.len()) {
        let message = format!("it exposes {} columns, and a dataset has 1 to {MAX_COLUMNS}", columns.len());
        problems.add(location.clone(), message);
    }
    columns
}

/// A table's column as it is with no configuration, whether or not a dataset exposes it.
pub(super) fn plain(column: &TableColumn) -> Column {
    let values = match &column.storage {
        Storage::Enum(named) if can_be_listed(&named.labels) => named.labels.clone(),
        Storage::Labelled(_, labels) if can_be_listed(labels) => labels.clone(),
        _ => Vec::new(),
    };
    Column {
        name: column.name.to_lower_camel_case(),
        ty: column.ty.clone().unwrap_or(Type::Text),
        field: if column.derived { Field::Derived(column.name.clone()) } else { Field::Stored(column.name.clone()) },
        storage: column.storage.clone(),
        scale: column.scale.clone(),
        is_short: column.is_short,
        nullable: column.nullable,
        description: column.comment.as_ref().map(|comment| comment.chars().take(MAX_DESCRIPTION).collect()),
        values,
        require: Default::default(),
    }
}

/// A unique key takes any number of nulls, so only one without them tells rows apart.
pub(super) fn row_key(table: &Table) -> Vec<Column> {
    let columns = |key: &Vec<usize>| key.iter().map(|position| &table.columns[*position]).collect::<Vec<_>>();
    let will_do = |key: &Vec<&TableColumn>| key.iter().all(|part| part.granted && !part.nullable && !part.derived);
    table.unique_keys.iter().map(columns).find(will_do).into_iter().flatten().map(plain).collect()
}

/// Whether `name` means this column in `only` or `exclude`, which also take the table's own spelling.
pub(super) fn is_called(column: &TableColumn, name: &str) -> bool {
    column.name == name || column.name.to_lower_camel_case() == name
}

fn name_of(column: &TableColumn, settings: &DatasetSettings) -> String {
    let renamed = settings.columns.iter().find(|(_, configured)| configured.column.as_ref() == Some(&column.name));
    renamed.map_or_else(|| column.name.to_lower_camel_case(), |(name, _)| name.clone())
}

fn stored(
    settings: &DatasetSettings,
    table: &Table,
    dialect: &dyn Grammar,
    location: &Location,
    problems: &mut Problems,
) -> Vec<Column> {
    let mut columns = Vec::new();
    for found in &table.columns {
        let mut column = Column { name: name_of(found, settings), ..plain(found) };
        let listed = |names: &Vec<String>| names.iter().any(|name| *name == found.name || *name == column.name);
        let is_excluded = listed(&settings.exclude) || settings.exclude.iter().any(|name| is_called(found, name));
        if is_excluded || settings.only.as_ref().is_some_and(|only| !listed(only)) {
            continue;
        }
        let configured = settings.columns.get(&column.name).filter(|configured| configured.sql.is_none());
        let declared = configured.and_then(|configured| configured.ty);
        let reason = match &found.ty {
            _ if !found.granted => Some("the database's user may not read it"),
            _ if !is_name(&column.name) => Some("its name is not a legal one; give it another, with column = …"),
            Err(reason) if declared.is_none() => Some(reason.as_str()),
            Ok(ty) if settings.only.is_none() && configured.is_none() && holds_a_secret(table, found, *ty) => {
                Some("it looks like a secret; to serve it, name it in only or under columns")
            }
            _ => None,
        };
        if let Some(reason) = reason {
            problems.note(location, format!("the column {} is left out: {reason}", quoted(&found.name)));
            continue;
        }
        if let Some(declared) = declared {
            column.ty = declared.applied_to(found.ty.as_ref().ok().copied());
            if dialect.reading(&column.storage, column.ty).is_none() {
                let message = format!("this column cannot be read as {}; use a computed column", column.ty);
                problems.add(location.key("columns").key(&column.name).key("type"), message);
            }
        }
        columns.push(column);
    }
    columns
}

fn computed(
    settings: &DatasetSettings,
    table: &Table,
    context: Context<'_>,
    location: &Location,
    problems: &mut Problems,
) -> Vec<Column> {
    let mut columns = Vec::new();
    for (name, configured) in &settings.columns {
        let (Some(sql), Some(declared)) = (&configured.sql, configured.ty) else { continue };
        // Excluding a name that the table has too makes room for the computed column.
        if settings.exclude.contains(name) && !table.columns.iter().any(|column| is_called(column, name)) {
            continue;
        }
        let ty = declared.applied_to(None);
        match Template::parse(sql, table, context) {
            Ok(template) => columns.push(Column {
                name: name.clone(),
                ty,
                field: Field::Computed(template),
                storage: context.dialect.computed(ty).0,
                scale: None,
                is_short: false,
                nullable: true,
                description: None,
                values: Vec::new(),
                require: Default::default(),
            }),
            Err(message) => problems.add(location.key("columns").key(name).key("sql"), message),
        }
    }
    columns
}

fn annotate(
    column: &mut Column,
    settings: &ColumnSettings,
    claims: &DeclaredClaims,
    location: &Location,
    problems: &mut Problems,
) {
    if let Some(description) = &settings.description {
        column.description = Some(description.clone());
    }
    if let Some(values) = &settings.values {
        if column.ty != Type::Text {
            problems
                .add(location.key("values"), format!("only a string column lists values, and this is {}", column.ty));
        }
        column.values.clone_from(values);
    }
    if let Some(require) = &settings.require {
        column.require = claims.requirement(require, &location.key("require"), problems);
    }
}

/// A misspelt name must not pass: the rule that was meant for a column would silently not apply to it.
fn check_names(settings: &DatasetSettings, table: &Table, location: &Location, problems: &mut Problems) {
    let mut names: Vec<_> = table.columns.iter().map(|column| name_of(column, settings)).collect();
    names.extend(settings.columns.iter().filter(|(_, column)| column.sql.is_some()).map(|(name, _)| name.clone()));
    let mut report = |location: Location, name: &str| {
        let offer = suggestion(name, "columns", names.iter().map(String::as_str));
        problems.add(location, format!("{} has no column {}. {offer}", table.name, quoted(name)));
    };
    for (name, configured) in &settings.columns {
        let location = location.key("columns").key(name);
        match &configured.column {
            Some(stored) if !table.columns.iter().any(|column| column.name == *stored) => {
                report(location.key("column"), stored)
            }
            _ if !names.contains(name) => report(location, name),
            _ => {}
        }
    }
    for (index, name) in settings.only.iter().flatten().enumerate() {
        if !names.contains(name) && !table.columns.iter().any(|column| column.name == *name) {
            report(location.key("only").index(index), name);
        }
    }
}

fn can_be_listed(values: &[String]) -> bool {
    (1..=MAX_VALUES).contains(&values.len())
        && values.iter().all(|value| (1..=MAX_VALUE_LENGTH).contains(&value.chars().count()))
}

impl DeclaredType {
    fn applied_to(self, natural: Option<Type>) -> Type {
        match self {
            Self::String => Type::Text,
            Self::Integer if natural == Some(Type::WideInteger) => Type::WideInteger,
            Self::Integer => Type::Integer,
            Self::Number if natural == Some(Type::Float) => Type::Float,
            Self::Number => Type::Decimal,
            Self::Boolean => Type::Boolean,
            Self::Date => Type::Date,
            Self::Instant => Type::Instant,
            Self::LocalDatetime => Type::LocalDateTime,
        }
    }
}
