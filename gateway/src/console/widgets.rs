//! The pieces that pages are made of.

use std::time::Duration;

use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

/// A page with no navigation.
pub(super) fn alone(title: &str, content: Markup) -> Response {
    document(title, html! { main.alone { section.card { (logo()) h1 { (title) } (content) } } })
}

pub(super) fn document(title: &str, body: Markup) -> Response {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · cortex-host" }
                link rel="icon" href="/console/icon.svg";
                link rel="stylesheet" href="/console/style.css";
                script src="/console/script.js" defer {}
            }
            body { (body) }
        }
    };
    Html(document.into_string()).into_response()
}

pub(super) fn logo() -> Markup {
    html! { img.logo src="/console/icon.svg" alt="" width="32" height="32"; }
}

/// `tone` is `error`, `warning` or `good`.
pub(super) fn notice(tone: &str, text: &str) -> Markup {
    html! { p.notice.(tone) role=(if tone == "error" { "alert" } else { "status" }) { (text) } }
}

pub(super) fn table(headings: &[&str], rows: Markup) -> Markup {
    html! { div.scroll { table { thead { tr { @for heading in headings { th { (heading) } } } } tbody { (rows) } } } }
}

pub(super) fn empty(text: &str) -> Markup {
    html! { p.empty { (text) } }
}

pub(super) fn snippet(text: &str) -> Markup {
    html! { div.snippet { pre { (text) } button.copy type="button" hidden { "Copy" } } }
}

/// In UTC, until the script has put it in the reader's zone.
pub(super) fn moment(milliseconds: i64) -> Markup {
    let moment = jiff::Timestamp::from_second(milliseconds / 1000).unwrap_or_default();
    html! { time datetime=(moment) { (moment.strftime("%Y-%m-%d %H:%M:%S UTC")) } }
}

pub(super) fn trace(id: &str) -> Markup {
    html! { small { @if id.is_empty() { "It was not traced." } @else { "Trace " code { (id) } } } }
}

pub(super) fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// Rounded down to what [`span`] says in few words.
pub(super) fn roughly(length: Duration) -> Duration {
    let unit = [24 * 3600, 3600, 60].into_iter().find(|unit| length.as_secs() >= 2 * unit).unwrap_or(1);
    Duration::from_secs((length.as_secs() / unit * unit).max(1))
}

pub(super) fn span(length: Duration) -> String {
    let units = [(24 * 3600, "day"), (3600, "hour"), (60, "minute")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| length.as_secs().is_multiple_of(*size)).unwrap_or((1, "second"));
    counted((length.as_secs() / size) as usize, unit)
}
