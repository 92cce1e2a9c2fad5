//! `[database] settings`: what PostgreSQL's policies are told about the user.

use cortex_host_config::{Location, Problems};
use indexmap::IndexMap;
use serde_json::Value as Json;

use crate::claims::{ClaimId, Claims, DeclaredClaims};

#[derive(Default)]
pub(crate) struct SessionSettings(Vec<(String, Setting)>);

enum Setting {
    Text(Vec<Part>),
    /// A list claim alone, as an array's literal.
    List(ClaimId),
    /// Its members are filled in and then encoded, so no claim can add another.
    Object(Vec<(String, Setting)>),
    Constant(Json),
}

enum Part {
    Text(String),
    Claim(ClaimId),
}

impl SessionSettings {
    pub(super) fn new(settings: &IndexMap<String, String>, claims: &DeclaredClaims, problems: &mut Problems) -> Self {
        let read = |(name, text): (&String, &String)| {
            let is_word = |word: &str| {
                word.starts_with(|first: char| !first.is_ascii_digit())
                    && word.chars().all(|character| character.is_alphanumeric() || matches!(character, '_' | '$'))
            };
            // The server's own settings have no dot, and some of them would change the role or the search path.
            let setting = match name.contains('.') && name.split('.').all(is_word) {
                true => Setting::parse(text, claims),
                false => Err("a setting's name has a prefix and a dot, like \"app.tenant\", in quotes".to_owned()),
            };
            let location = Location::section("database").key("settings").key(name);
            Some((name.clone(), setting.map_err(|message| problems.add(location, message)).ok()?))
        };
        Self(settings.iter().filter_map(read).collect())
    }

    pub(super) fn claims(&self) -> Vec<ClaimId> {
        self.0.iter().flat_map(|(_, setting)| setting.claims()).collect()
    }

    pub(super) fn has(&self, wanted: &str) -> bool {
        self.0.iter().any(|(name, _)| name.eq_ignore_ascii_case(wanted))
    }

    pub(crate) fn filled(&self, claims: &Claims<'_>) -> Vec<(String, String)> {
        self.0.iter().map(|(name, setting)| (name.clone(), setting.text(claims))).collect()
    }
}

impl Setting {
    fn parse(text: &str, claims: &DeclaredClaims) -> Result<Self, String> {
        let looks_like_json =
            text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'));
        if !looks_like_json {
            return Self::of_text(text, claims);
        }
        let json = serde_json::from_str(text);
        Self::of_json(
            json.map_err(|error| format!("it is not JSON: {error}; each {{{{claim}}}} goes inside quotes"))?,
            claims,
        )
    }

    fn of_json(json: Json, claims: &DeclaredClaims) -> Result<Self, String> {
        match json {
            Json::String(text) => Self::of_text(&text, claims),
            Json::Object(members) => {
                let members = members.into_iter().map(|(key, member)| Ok((key, Self::of_json(member, claims)?)));
                members.collect::<Result<_, _>>().map(Self::Object)
            }
            other if other.to_string().contains("{{") => {
                Err("a {{claim}} cannot stand in a JSON array; a list claim is one".to_owned())
            }
            other => Ok(Self::Constant(other)),
        }
    }

    fn of_text(text: &str, claims: &DeclaredClaims) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once("{{") {
            let (name, after) = after.split_once("}}").ok_or("a {{ is never closed")?;
            let (id, claim) = claims.find(name.trim())?;
            match claim.list {
                true if parts.is_empty() && before.is_empty() && after.is_empty() => return Ok(Self::List(id)),
                true => return Err(format!("{} is a list, so it must be the whole value", name.trim())),
                false => parts.extend([Part::Text(before.to_owned()), Part::Claim(id)]),
            }
            rest = after;
        }
        parts.push(Part::Text(rest.to_owned()));
        Ok(Self::Text(parts))
    }

    fn claims(&self) -> Vec<ClaimId> {
        match self {
            Self::Text(parts) => {
                parts.iter().filter_map(|part| if let Part::Claim(id) = part { Some(*id) } else { None }).collect()
            }
            Self::List(id) => vec![*id],
            Self::Object(members) => members.iter().flat_map(|(_, member)| member.claims()).collect(),
            Self::Constant(_) => Vec::new(),
        }
    }

    fn text(&self, claims: &Claims<'_>) -> String {
        match self {
            Self::Text(parts) => {
                let fill = |part: &Part| match part {
                    Part::Text(text) => text.clone(),
                    Part::Claim(id) => entries(claims, *id).collect(),
                };
                parts.iter().map(fill).collect()
            }
            Self::List(id) => {
                let quoted = entries(claims, *id)
                    .map(|entry| format!("\"{}\"", entry.replace('\\', "\\\\").replace('"', "\\\"")));
                format!("{{{}}}", quoted.collect::<Vec<_>>().join(","))
            }
            Self::Object(_) | Self::Constant(_) => self.json(claims).to_string(),
        }
    }

    fn json(&self, claims: &Claims<'_>) -> Json {
        match self {
            Self::Text(_) => self.text(claims).into(),
            Self::List(id) => entries(claims, *id).collect(),
            Self::Object(members) => members.iter().map(|(key, member)| (key.clone(), member.json(claims))).collect(),
            Self::Constant(json) => json.clone(),
        }
    }
}

/// A missing claim has none.
fn entries<'c>(claims: &'c Claims<'_>, id: ClaimId) -> impl Iterator<Item = String> + 'c {
    claims.get(id).into_iter().flatten().map(ToString::to_string)
}
