//! One service's manifest, checked and ready to validate inputs, and what several of them offer together.

use std::collections::HashMap;
use std::sync::Arc;

use cortex_host_manifest as rules;
use cortex_host_proto::tool::v1 as wire;
use jsonschema::Validator;

pub(crate) struct ServiceManifest {
    pub(crate) declared: wire::DescribeResponse,
    /// One for each tool, by its name, with the tool's position.
    validators: HashMap<String, (usize, Validator)>,
}

/// What the tool services offer together: the manifests in use, each with its service's position.
#[derive(Default)]
pub struct ToolCatalog {
    pub(crate) accepted: Vec<(usize, Arc<ServiceManifest>)>,
    /// Why each other service's manifest could not be merged with those before it.
    pub(super) conflicts: Vec<(usize, Vec<String>)>,
    /// No service is missing from it, so what it lacks does not exist.
    pub(crate) is_complete: bool,
}

impl ServiceManifest {
    /// Fails with every rule that it breaks.
    pub(super) fn check(declared: wire::DescribeResponse, reserved: &[String]) -> Result<Self, Vec<String>> {
        let mut faults = rules::conflicts(&[&declared]);
        faults.extend(declared.variables.iter().flat_map(|variable| rules::variable_faults(variable, reserved)));
        let mut validators = HashMap::new();
        for (position, tool) in declared.tools.iter().enumerate() {
            let broken = rules::tool_faults(tool, reserved);
            if broken.is_empty() {
                // jsonschema is built without its fetchers, so a `$ref` to a URL or a file fails here.
                match jsonschema::validator_for(&serde_json::from_str(&tool.input_schema_json).unwrap_or_default()) {
                    Ok(validator) => drop(validators.insert(tool.name.clone(), (position, validator))),
                    Err(error) => {
                        faults.push(format!("the tool '{}': its input schema is not valid: {error}", tool.name))
                    }
                }
            }
            faults.extend(broken);
        }
        if faults.is_empty() { Ok(Self { declared, validators }) } else { Err(faults) }
    }

    pub(crate) fn tool(&self, name: &str) -> Option<(&wire::Tool, &Validator)> {
        self.validators.get(name).map(|(position, validator)| (&self.declared.tools[*position], validator))
    }
}

impl ToolCatalog {
    /// In a conflict the service that is configured first wins, and the other's manifest is refused whole.
    pub(super) fn merge(manifests: &[Option<Arc<ServiceManifest>>]) -> Self {
        let mut catalog = Self::default();
        for (service, manifest) in manifests.iter().enumerate() {
            let Some(manifest) = manifest else { continue };
            let together: Vec<_> = catalog.manifests().chain([&manifest.declared]).collect();
            match rules::conflicts(&together) {
                conflicts if conflicts.is_empty() => catalog.accepted.push((service, Arc::clone(manifest))),
                conflicts => catalog.conflicts.push((service, conflicts)),
            }
        }
        catalog.is_complete = catalog.accepted.len() == manifests.len();
        catalog
    }

    pub(super) fn manifest_of(&self, service: usize) -> Option<Arc<ServiceManifest>> {
        self.accepted.iter().find(|(known, _)| *known == service).map(|(_, manifest)| Arc::clone(manifest))
    }

    /// Every tool with its service's position. No access rule is applied.
    pub(crate) fn tools(&self) -> impl Iterator<Item = (usize, &wire::Tool)> {
        self.accepted.iter().flat_map(|(service, manifest)| manifest.declared.tools.iter().map(|tool| (*service, tool)))
    }

    /// The manifests, in the order of the configuration.
    pub fn manifests(&self) -> impl Iterator<Item = &wire::DescribeResponse> {
        self.accepted.iter().map(|(_, manifest)| &manifest.declared)
    }
}
