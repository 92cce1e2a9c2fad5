//! The fields of a URL's query or of a form's body.

use std::collections::HashMap;

use axum::body::Body;
use url::form_urlencoded;

use super::body;
use super::response::HttpError;
use cortex_host_core::Error;
use cortex_host_core::json::Quoted;

pub(crate) struct Form(HashMap<String, String>);

impl Form {
    /// An empty field is an absent one, and a repeated one is refused, as OAuth has it.
    pub(crate) fn parse(text: &[u8]) -> Result<Self, Error> {
        let mut fields = HashMap::new();
        for (name, value) in form_urlencoded::parse(text).filter(|(_, value)| !value.is_empty()) {
            if fields.insert(name.to_string(), value.into_owned()).is_some() {
                return Err(Error::invalid(format!("The parameter {} is repeated.", Quoted(&name))));
            }
        }
        Ok(Self(fields))
    }

    pub(crate) fn of_query(uri: &http::Uri) -> Result<Self, Error> {
        Self::parse(uri.query().unwrap_or_default().as_bytes())
    }

    pub(crate) async fn of_body(body: Body, limit: usize) -> Result<Self, HttpError> {
        Ok(Self::parse(&body::read(body, limit).await?)?)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(crate) fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    /// A text area's, whose line ends a browser sends as CRLF.
    pub(crate) fn lines(&self, name: &str) -> String {
        self.text(name).replace("\r\n", "\n")
    }
}

impl FromIterator<(String, String)> for Form {
    fn from_iter<Fields: IntoIterator<Item = (String, String)>>(fields: Fields) -> Self {
        Self(fields.into_iter().filter(|(_, value)| !value.is_empty()).collect())
    }
}

/// `path` with these fields as its query.
pub(crate) fn link(path: &str, fields: &[(&str, &str)]) -> String {
    format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish())
}
