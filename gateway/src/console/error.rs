//! What a page answers when it cannot be shown.

use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use super::widgets::{alone, notice};
use crate::http::form::link;
use crate::http::response::HttpError;
use crate::paths::SIGN_IN;

pub(super) enum PageError {
    Refused(HttpError),
    /// With the path to come back to.
    SignIn(String),
}

impl<Cause: Into<HttpError>> From<Cause> for PageError {
    fn from(cause: Cause) -> Self {
        Self::Refused(cause.into())
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        match self {
            Self::SignIn(next) => Redirect::to(&link(SIGN_IN, &[("next", &next)])).into_response(),
            Self::Refused(HttpError { status, error }) => {
                let content = html! {
                    (notice("error", &error.detail))
                    p { a href="/console" { "Go to the console" } " or " a href=(SIGN_IN) { "sign in again" } "." }
                };
                (status, alone("That did not work", content)).into_response()
            }
        }
    }
}
