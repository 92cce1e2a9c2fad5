//! An authenticated caller. Only this crate can make one, so no route can act as someone whom it has not authenticated.

use std::sync::Arc;

use cortex_host_ops::{Grant, GrantTerms, Person};

use crate::error::Error;

/// Who is calling, and through what.
#[derive(Clone)]
pub struct Caller {
    pub(crate) route: Route,
    pub(crate) person: Person,
    /// A JSON object. An anonymous user has none.
    pub(crate) claims: Option<String>,
    /// The token, OAuth client or agent that makes the call, for the audit log.
    pub(crate) client: Option<String>,
    pub(crate) is_admin: bool,
    /// Cortex's calls have none, since each brings its own token.
    pub(crate) credential: Option<Arc<Credential>>,
    /// The call has a token, which could not be verified because the resolver is down.
    pub(crate) is_resolver_down: bool,
}

/// The way by which a call came.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// Cortex's routes, with one of its keys.
    Cortex,
    /// MCP, with a bearer token.
    Mcp,
    /// The console, with a session.
    Console,
}

/// What a person's access rests on.
pub(crate) enum Credential {
    /// A session, an access token or an OAuth grant.
    Grant(Grant),
    /// A JWT that was issued for MCP.
    Jwt(GrantTerms, Approver),
}

/// Who may answer a request for approval. It stays the same when a client refreshes its token.
#[derive(Clone)]
pub(crate) struct Approver(pub(crate) String);

impl Caller {
    /// Their subject and tenant.
    pub fn person(&self) -> &Person {
        &self.person
    }

    /// Whether they meet `console.admins`.
    pub fn is_admin(&self) -> bool {
        self.is_admin
    }

    /// Their claims as a JSON object, or empty text for none, as the gRPC contracts have it.
    pub fn claims_json(&self) -> &str {
        self.claims.as_deref().unwrap_or_default()
    }

    /// Names the agent or program that makes the call, for the audit log.
    pub fn through(self, client: String) -> Self {
        Self { client: Some(client), ..self }
    }

    /// `None` on Cortex's routes, where Cortex asks its own user.
    pub(crate) fn approver(&self) -> Option<Approver> {
        Some(match self.credential.as_deref()? {
            Credential::Grant(grant) => Approver(grant.prefix.clone()),
            Credential::Jwt(_, approver) => approver.clone(),
        })
    }

    /// Their console session. Only a person at a browser may hand their access on.
    pub(crate) fn session(&self) -> Result<&Grant, Error> {
        match (self.route, self.credential.as_deref()) {
            (Route::Console, Some(Credential::Grant(session))) => Ok(session),
            _ => Err(Error::forbidden("This needs a session of the console.")),
        }
    }

    /// The terms of a token or an OAuth grant that is made in their session.
    pub(crate) fn delegated_terms(&self, label: &str) -> Result<GrantTerms, Error> {
        let terms = self.session()?.terms.clone();
        Ok(GrantTerms { label: label.to_owned(), person: self.person.clone(), is_known: true, ..terms })
    }
}

impl Route {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cortex => "cortex",
            Self::Mcp => "mcp",
            Self::Console => "console",
        }
    }
}
