//! Stands for a browser: it keeps a session's cookie, and follows no redirect.

use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use super::{Host, token};

pub(crate) struct Browser<'h> {
    pub(crate) host: &'h Host,
    pub(crate) cookie: String,
    pub(crate) csrf: String,
}

#[derive(Debug)]
pub(crate) struct Page {
    pub(crate) status: u16,
    pub(crate) headers: reqwest::header::HeaderMap,
    pub(crate) html: String,
}

impl<'h> Browser<'h> {
    pub(crate) fn new(host: &'h Host) -> Self {
        Self { host, cookie: String::new(), csrf: String::new() }
    }

    /// As the default user, with these claims laid over theirs.
    pub(crate) async fn signed_in(host: &'h Host, claims: &Value) -> Self {
        Self::with_token(host, &token(claims)).await
    }

    pub(crate) async fn with_token(host: &'h Host, token: &str) -> Self {
        let mut browser = Self::new(host);
        browser.cookie = browser.post("/console/sign-in", &[("token", token)]).await.cookie();
        browser.csrf = browser.get("/console/settings").await.between(r#"name="csrf" value=""#, "\"");
        browser
    }

    pub(crate) async fn get(&self, path: &str) -> Page {
        Page::of(self.host.bare(Method::GET, path).header("Cookie", &self.cookie)).await
    }

    pub(crate) fn posting(&self, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        self.host
            .bare(Method::POST, path)
            .header("Cookie", &self.cookie)
            .form(&[fields, &[("csrf", &self.csrf)]].concat())
    }

    pub(crate) async fn post(&self, path: &str, fields: &[(&str, &str)]) -> Page {
        Page::of(self.posting(path, fields)).await
    }
}

impl Page {
    pub(crate) async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        Self {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            html: response.text().await.unwrap(),
        }
    }

    /// Empty if there is none.
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The first that it sets, as it is sent back.
    #[track_caller]
    pub(crate) fn cookie(&self) -> String {
        self.header("set-cookie").split_once(';').unwrap_or_else(|| panic!("{self:?}")).0.to_owned()
    }

    /// A parameter of the URL that it redirects to.
    pub(crate) fn passes_on(&self, name: &str) -> Option<String> {
        let url = url::Url::parse(self.header("location")).ok()?;
        url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    #[track_caller]
    pub(crate) fn between(&self, before: &str, after: &str) -> String {
        let rest = self.html.split_once(before).unwrap_or_else(|| panic!("no {before}: {self:?}")).1;
        rest.split(after).next().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn assert_says(&self, status: u16, words: &str) {
        assert!(self.status == status && self.html.contains(words), "wanted {status} with {words:?}: {self:?}");
    }
}
