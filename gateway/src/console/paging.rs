//! A page of a log: the signed-in person's own entries, or for an admin everyone's.

use cortex_host_core::audit::LogPage;
use cortex_host_core::identity::Person;
use http::Uri;
use maud::{Markup, html};

use super::session::Session;
use super::widgets;
use crate::http::form::{Form, link};
use cortex_host_core::Error;

const PAGE_SIZE: usize = 50;

pub(super) struct Paging<'p> {
    session: &'p Session,
    path: &'p str,
    form: Form,
}

impl<'p> Paging<'p> {
    pub(super) fn new(session: &'p Session, uri: &'p Uri) -> Result<Self, Error> {
        Ok(Self { session, path: uri.path(), form: Form::of_query(uri)? })
    }

    /// One more entry than is shown is asked for, which tells whether there are older ones.
    pub(super) fn page(&self) -> LogPage<'_> {
        LogPage {
            subject: self.form.get("user"),
            before: self.form.text("before").parse().ok(),
            size: PAGE_SIZE as i64 + 1,
        }
    }

    /// Each row comes with its entry's id.
    pub(super) fn table(&self, headings: &[&str], rows: Vec<(i64, Markup)>) -> Markup {
        let (shown, user) = (&rows[..rows.len().min(PAGE_SIZE)], self.form.text("user"));
        html! {
            @if self.session.caller.is_admin() {
                form.row action=(self.path) {
                    input name="user" value=(user) aria-label="User" placeholder="A user's id";
                    button { "Filter" }
                }
            }
            @if shown.is_empty() {
                (widgets::empty("Nothing has been run yet."))
            } @else {
                (widgets::table(headings, html! { @for (_, row) in shown { (row) } }))
            }
            @if let Some((last, _)) = shown.last().filter(|_| rows.len() > PAGE_SIZE) {
                p { a.button href=(link(self.path, &[("user", user), ("before", &last.to_string())])) { "Older" } }
            }
        }
    }
}

/// A row that stands for entries that are not there.
pub(super) fn gap(at: i64, text: &str) -> Markup {
    html! { tr { td.tight { (widgets::moment(at)) } td colspan="5" { (widgets::notice("error", text)) } } }
}

pub(super) fn trimmed(at: i64, person: &Person, what: &str) -> Markup {
    let whose = if person.subject.is_empty() { "no user".to_owned() } else { person.to_string() };
    gap(at, &format!("Deleted to make room: {what} of {whose}."))
}
