//! A page of a log: the visitor's own entries, or for an admin everyone's.

use cortex_host_ops::{Filter, Person};
use http::Uri;
use maud::{Markup, html};

use super::page;
use super::session::Visitor;
use crate::form::{Form, link};
use crate::refusal::Refusal;

const PAGE_SIZE: usize = 50;

/// One more than is shown, which tells whether there are older ones.
pub(super) const TO_READ: i64 = PAGE_SIZE as i64 + 1;

pub(super) struct Paging<'p> {
    visitor: &'p Visitor,
    path: &'p str,
    form: Form,
}

impl<'p> Paging<'p> {
    pub(super) fn new(visitor: &'p Visitor, uri: &'p Uri) -> Result<Self, Refusal> {
        Ok(Self { visitor, path: uri.path(), form: Form::of_query(uri)? })
    }

    pub(super) fn filter(&self) -> Filter<'_> {
        let own = &self.visitor.caller.person;
        let (subject, tenant) = if self.visitor.is_admin {
            (self.form.get("user"), None)
        } else {
            (Some(&*own.subject), Some(&*own.tenant))
        };
        Filter { subject, tenant, before: self.form.text("before").parse().ok() }
    }

    /// Each row comes with its entry's id.
    pub(super) fn table(&self, headings: &[&str], rows: Vec<(i64, Markup)>) -> Markup {
        let (shown, user) = (&rows[..rows.len().min(PAGE_SIZE)], self.form.text("user"));
        html! {
            @if self.visitor.is_admin {
                form.row action=(self.path) {
                    input name="user" value=(user) aria-label="User" placeholder="A user's id";
                    button { "Filter" }
                }
            }
            @if shown.is_empty() {
                (page::empty("Nothing has been run yet."))
            } @else {
                (page::table(headings, html! { @for (_, row) in shown { (row) } }))
            }
            @if let Some((last, _)) = shown.last().filter(|_| rows.len() > PAGE_SIZE) {
                p { a.button href=(link(self.path, &[("user", user), ("before", &last.to_string())])) { "Older" } }
            }
        }
    }
}

/// A row that stands for entries that are not there.
pub(super) fn gap(at: i64, text: &str) -> Markup {
    html! { tr { td.tight { (page::moment(at)) } td colspan="5" { (page::notice("error", text)) } } }
}

pub(super) fn trimmed(at: i64, person: &Person, what: &str) -> Markup {
    let whose = if person.subject.is_empty() { "no user".to_owned() } else { person.to_string() };
    gap(at, &format!("Deleted to make room: {what} of {whose}."))
}
