//! The rule that names the console's admins.

use cortex_host_config::claims::{DeclaredClaims, RequireSettings, Requirement};
use cortex_host_config::{Place, Problems};

/// With no rule, nobody is an admin.
#[derive(Clone, Default)]
pub(crate) struct Admins(Option<(DeclaredClaims, Requirement)>);

impl Admins {
    pub(super) fn new(rule: &RequireSettings, declared: &DeclaredClaims, problems: &mut Problems) -> Self {
        let named = declared.named_or_inferred(rule);
        let requirement = named.requirement(rule, &Place::section("console").key("admins"), problems);
        Self(Some((named, requirement)))
    }

    pub(crate) fn include(&self, claims: &str) -> bool {
        let payload = serde_json::from_str(claims).unwrap_or_default();
        self.0.as_ref().is_some_and(|(named, rule)| named.read(&payload).is_ok_and(|claims| claims.meet(rule)))
    }
}
