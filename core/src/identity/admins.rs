//! The rule that names the console's admins.

use cortex_host_config::claims::{DeclaredClaims, RequireSettings, Requirement};
use cortex_host_config::{Location, Problems};

/// With no rule, nobody is an admin.
#[derive(Clone, Default)]
pub(crate) struct Admins(Option<(DeclaredClaims, Requirement)>);

impl Admins {
    pub(super) fn new(rule: &RequireSettings, declared: &DeclaredClaims, problems: &mut Problems) -> Self {
        let named = declared.named_or_inferred(rule);
        let requirement = named.requirement(rule, &Location::section("console").key("admins"), problems);
        Self(Some((named, requirement)))
    }

    pub(crate) fn include(&self, claims: &str) -> bool {
        let Some((named, rule)) = &self.0 else { return false };
        named.read(&serde_json::from_str(claims).unwrap_or_default()).is_ok_and(|claims| claims.meet(rule))
    }
}
