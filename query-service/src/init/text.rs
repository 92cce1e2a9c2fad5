//! Writes a proposal as commented TOML.

use super::access::{Access, Rule};
use super::exposure::Candidate;
use crate::names::listing;

const WIDTH: usize = 120;

const KEYS_AND_IDENTITY: &str = r#"# Made from the database's schema. Decide each TODO, then run `cortex-host check`.

[gateway]
# TODO: set this variable to a long random key. Your agent platform sends it.
dataset_key = "${CORTEX_DATASET_KEY}"

[identity]
# TODO: say how an end user's token is verified. For a provider's key set, give jwks_url, issuer and audience instead.
resolver = "jwt"
hs256_secret = "${JWT_SECRET}"
"#;

const CLAIMS: &str = r#"
[claims]
# TODO: match these to your tokens. One that has another name there takes from = "/path/in/the/token".
"#;

const TENANCY: &str = "
[tenancy]
# A person is their sub together with these claims. With none, a sub is one person everywhere.
";

const GUESSED: &str = "
# TODO: each rule below is a guess from names and keys. Check that it admits only what that user may see.
# `only` lists the columns that show, so one that a migration adds stays hidden.
";

const ALL_PUBLIC: &str = "
# TODO: every identified user sees every row of these. Where that is too much, put a scope in place of `public`.
# `only` lists the columns that show, so one that a migration adds stays hidden.
";

const UNDECIDED: &str = r#"
# TODO: nothing says whose rows these are. To serve one, uncomment it and give it a rule:
# `public = true`, or one like `scope = "owner_id = {{sub}}"` with that claim under [claims].
"#;

pub(super) fn write(url_setting: &str, candidates: &[Candidate<'_>], access: &Access) -> String {
    let mut text = KEYS_AND_IDENTITY.to_owned();
    if !access.claims.is_empty() {
        text += CLAIMS;
        text.extend(access.claims.iter().map(|(name, ty)| format!("{} = {{ type = \"{ty}\" }}\n", key(name))));
    }
    if access.rules.iter().any(|rule| !matches!(rule, Rule::Undecided)) {
        let tenant = access.claims.keys().filter(|name| *name != "sub").map(|name| string(name));
        text += &format!("{TENANCY}claims = [{}]\n", tenant.collect::<Vec<_>>().join(", "));
    }
    text += &format!("\n[database]\nurl = {}\n", toml::Value::from(url_setting));
    if access.rules.iter().any(|rule| matches!(rule, Rule::Policies)) {
        text += "\n[database.settings]\n# TODO: give every setting that the row-level security policies read.\n";
        text.extend(access.settings.iter().map(|(name, claim)| format!("{} = \"{{{{{claim}}}}}\"\n", key(name))));
    }
    let (undecided, decided): (Vec<_>, Vec<_>) =
        candidates.iter().zip(&access.rules).partition(|(_, rule)| matches!(rule, Rule::Undecided));
    if let Some((_, rule)) = decided.first() {
        text += if matches!(rule, Rule::Public) { ALL_PUBLIC } else { GUESSED };
    }
    text.extend(decided.iter().map(|(candidate, rule)| format!("\n{}", dataset(candidate, rule))));
    if !undecided.is_empty() {
        text += UNDECIDED;
    }
    for (candidate, rule) in undecided {
        text += "\n";
        text.extend(dataset(candidate, rule).lines().map(|line| format!("# {line}\n")));
    }
    text
}

fn dataset(candidate: &Candidate<'_>, rule: &Rule) -> String {
    let settings = &candidate.settings;
    let mut lines = vec![format!("[datasets.{}]", candidate.name)];
    lines.extend(settings.schema.iter().map(|schema| format!("schema = {}", string(schema))));
    lines.extend(settings.table.iter().map(|table| format!("table = {}", string(table))));
    lines.extend(match rule {
        Rule::Undecided => None,
        Rule::Public => Some("public = true".to_owned()),
        Rule::Policies => Some("rls = true".to_owned()),
        Rule::Scope { column, claim } => {
            Some(format!("scope = {}", string(&format!("{} = {{{{{claim}}}}}", identifier(column)))))
        }
        Rule::Via { relation, is_optional } => Some(format!(
            "scope_via = \"{relation}\"{}",
            if *is_optional { "   # a row that has none is hidden" } else { "" }
        )),
    });
    lines.push(list("only", settings.only.iter().flatten()));
    for (name, column) in &settings.columns {
        lines.extend(column.column.iter().map(|stored| format!("columns.{name}.column = {}", string(stored))));
        lines.extend(column.ty.map(|_| format!("columns.{name}.type = \"string\"   # a UUID")));
    }
    for (why, columns) in
        [("as secrets", &candidate.secrets), ("for their types or number", &candidate.others_left_out)]
    {
        if !columns.is_empty() {
            lines.push(format!(
                "# Left out {why}: {}",
                listing(columns.iter().map(|name| name.escape_debug().to_string()))
            ));
        }
    }
    lines.join("\n") + "\n"
}

fn list<'a>(key: &str, names: impl Iterator<Item = &'a String>) -> String {
    let entries: Vec<_> = names.map(|name| string(name)).collect();
    let in_one_line = format!("{key} = [{}]", entries.join(", "));
    if in_one_line.len() <= WIDTH {
        return in_one_line;
    }
    let mut lines: Vec<String> = Vec::new();
    for entry in entries {
        match lines.last_mut().filter(|line| line.len() + entry.len() + 2 <= WIDTH) {
            Some(line) => *line += &format!(" {entry},"),
            None => lines.push(format!("    {entry},")),
        }
    }
    format!("{key} = [\n{}\n]", lines.join("\n"))
}

/// Any other name might be a keyword, or lose its case.
fn identifier(name: &str) -> String {
    let is_plain =
        name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') && (name == "id" || name.contains('_'));
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

fn key(name: &str) -> String {
    let is_bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_bare { name.to_owned() } else { toml::Value::from(name).to_string() }
}

fn string(text: &str) -> String {
    toml::Value::from(text.replace("${", "$${")).to_string()
}
