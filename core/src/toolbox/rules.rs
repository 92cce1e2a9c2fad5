//! Who may call a tool. [`Access::permits`] decides it, for every route and for every list of tools.

use std::sync::Arc;

use cortex_host_config::claims::{Claims, DeclaredClaims, RequireSettings, Requirement};
use cortex_host_config::{Document, Location, Problems, hints};
use indexmap::IndexMap;
use serde::Deserialize;

use crate::identity::{Caller, Route};
use crate::upstream::tools::{self, SourceSettings, ToolCatalog, ToolServices};

/// A `[tools.NAME]` table, or the same two keys of a `[[tool_services]]` entry.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RuleSettings {
    public: Option<bool>,
    require: Option<RequireSettings>,
}

enum Rule {
    /// `public = false`, which leaves the tool to the holder of the server key.
    ServerOnly,
    Public,
    Require(Requirement),
}

pub(crate) struct Rules {
    declared: DeclaredClaims,
    of_tools: IndexMap<String, Option<Rule>>,
    /// By the service's position.
    of_services: Vec<Option<Rule>>,
}

/// The rules as they apply to one caller.
pub(super) struct Access<'r> {
    rules: &'r Rules,
    has_server_key: bool,
    /// `None` if a declared claim has the wrong type.
    claims: Option<Claims<'r>>,
}

impl Rules {
    pub(crate) fn read(
        document: &Document,
        of_services: &[SourceSettings],
        declared: &DeclaredClaims,
        problems: &mut Problems,
    ) -> Self {
        let of_tools: IndexMap<String, RuleSettings> = document.section("tools", problems);
        let mut rule = |settings: &RuleSettings, location: Location| match (&settings.require, settings.public) {
            (Some(require), _) => {
                Some(Rule::Require(declared.requirement(require, &location.key("require"), problems)))
            }
            (None, public) => public.map(|is_public| if is_public { Rule::Public } else { Rule::ServerOnly }),
        };
        Self {
            declared: declared.clone(),
            of_tools: of_tools.iter().map(|(name, settings)| (name.clone(), rule(settings, location(name)))).collect(),
            of_services: (of_services.iter().enumerate())
                .map(|(index, settings)| {
                    rule(
                        &RuleSettings { public: settings.public, require: settings.require.clone() },
                        tools::location(index),
                    )
                })
                .collect(),
        }
    }

    pub(super) fn access(&self, caller: &Caller) -> Access<'_> {
        let claims = self.declared.read(&serde_json::from_str(caller.claims_json()).unwrap_or_default()).ok();
        Access { rules: self, has_server_key: caller.route == Route::Cortex, claims }
    }

    /// The tools that have no rule, and the rules that name no tool. Each comes with what to do about it.
    pub(crate) fn gaps(&self, catalog: &ToolCatalog) -> Vec<(Location, String)> {
        let unruled = catalog.tools().filter(|(service, tool)| self.of(*service, &tool.name).is_none()).map(|(_, tool)| {
            let advice = format!(
                "it has no rule, so only /api/cortex serves it. For MCP, the console and agents, add [tools.{}] with \
                 public = true, or with require = {{ role = [\"…\"] }}",
                tool.name,
            );
            (location(&tool.name), advice)
        });
        let names = || catalog.tools().map(|(_, tool)| tool.name.as_str());
        // A service that is down may have the tool.
        let unused = self.of_tools.keys().filter(|name| catalog.is_complete && !names().any(|known| known == *name));
        let unused = unused.map(|name| {
            (location(name), format!("this rule names no tool. {}", hints::suggestion(name, "tools", names())))
        });
        unruled.chain(unused).collect()
    }

    /// Logs those gaps now, and each new one when a manifest changes. It ends when the services are dropped.
    pub(crate) fn log_gaps(self: Arc<Self>, services: Arc<ToolServices>) {
        tokio::spawn(async move {
            let mut catalog = services.watch_catalog();
            tokio::spawn(async move { services.recent_catalog().await });
            let mut logged = Vec::new();
            loop {
                let gaps = self.gaps(&catalog.borrow_and_update());
                for (location, advice) in gaps.iter().filter(|gap| !logged.contains(*gap)) {
                    tracing::warn!("{location}: {advice}");
                }
                logged = gaps;
                if catalog.changed().await.is_err() {
                    return;
                }
            }
        });
    }

    fn of(&self, service: usize, tool: &str) -> Option<&Rule> {
        self.of_tools.get(tool).and_then(Option::as_ref).or(self.of_services[service].as_ref())
    }

    /// The `require` that the tool is under. `public = false` narrows the service's, and does not replace it.
    fn requirement(&self, service: usize, tool: &str) -> Option<&Requirement> {
        match (self.of(service, tool), &self.of_services[service]) {
            (Some(Rule::Require(requirement)), _) | (Some(Rule::ServerOnly), Some(Rule::Require(requirement))) => {
                Some(requirement)
            }
            _ => None,
        }
    }
}

impl Access<'_> {
    pub(super) fn permits(&self, service: usize, tool: &str) -> bool {
        let is_for_people = matches!(self.rules.of(service, tool), Some(Rule::Public | Rule::Require(_)));
        let is_met = |requirement| self.claims.as_ref().is_some_and(|claims| claims.meet(requirement));
        (self.has_server_key || is_for_people) && self.rules.requirement(service, tool).is_none_or(is_met)
    }

    /// Whether the tool exists for the caller. The holder of the server key reads of all in the manifest.
    pub(super) fn shows(&self, service: usize, tool: &str) -> bool {
        self.has_server_key || self.permits(service, tool)
    }
}

fn location(tool: &str) -> Location {
    Location::section("tools").key(tool)
}
