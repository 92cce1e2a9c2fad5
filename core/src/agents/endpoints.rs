//! What a manifest may name: the datasets, the tools and the models that there are now.

use std::sync::Arc;

use cortex_host_proto::agent::v1::DescribeResponse;

use super::files;
use super::manifest::Manifest;
use crate::json::Quoted;
use crate::toolbox::{Endpoint, Toolbox};
use crate::upstream::AgentServices;
use crate::upstream::tools::ToolCatalog;

const UNREACHABLE: &str = "The agent service cannot be reached just now.";

/// The datasets, tools and models that exist, whoever may use them.
pub struct AvailableEndpoints {
    /// `None` while no worker answers.
    datasets: Option<Vec<String>>,
    pub(crate) tools: Arc<ToolCatalog>,
    /// The catalogue's names. If there are none, any name is allowed.
    pub models: Vec<String>,
    /// Why no agent can run, if that is so.
    pub obstacle: Option<String>,
}

impl AvailableEndpoints {
    pub(crate) async fn look_up(toolbox: &Toolbox, services: &AgentServices) -> Self {
        let datasets = async {
            let Some(workers) = &toolbox.datasets.workers else { return Some(Vec::new()) };
            let listed = workers.list_datasets(Default::default()).await.ok()?;
            Some(listed.datasets.into_iter().map(|dataset| dataset.name).collect())
        };
        let (datasets, tools, service) = tokio::join!(datasets, toolbox.services.recent_catalog(), services.describe());
        let DescribeResponse { models, obstacle } =
            service.unwrap_or_else(|_| DescribeResponse { models: Vec::new(), obstacle: UNREACHABLE.to_owned() });
        Self { datasets, tools, models, obstacle: Some(obstacle).filter(|obstacle| !obstacle.is_empty()) }
    }

    /// A file's manifest, unless it is known to break a rule.
    pub(super) fn admit(&self, file: &str, text: &Result<String, String>) -> Result<Manifest, Vec<String>> {
        let name = files::agent_name(file).ok_or("its name must be cortex.agent.NAME.manifest.json".to_owned());
        let read = name.and_then(|name| Ok((name, Manifest::read(text.as_ref()?)?)));
        let (name, manifest) = read.map_err(|fault| vec![fault])?;
        let mut faults = self.faults(&manifest, |_| true);
        if manifest.name != name {
            faults.insert(0, format!("name: it is {}, but the file's is {}", Quoted(&manifest.name), Quoted(name)));
        }
        if faults.is_empty() { Ok(manifest) } else { Err(faults) }
    }

    /// Every rule that it is known to break. An endpoint that is not `allowed` is reported as missing.
    pub(crate) fn faults(&self, manifest: &Manifest, allowed: impl Fn(&str) -> bool) -> Vec<String> {
        let mut faults = manifest.faults();
        for (index, tool) in manifest.tools.iter().enumerate() {
            if tool.endpoint().is_some_and(|endpoint| self.has(endpoint) == Some(false) || !allowed(&tool.endpoint)) {
                faults.push(format!("tools[{index}].endpoint: there is no {}", Quoted(&tool.endpoint)));
            }
        }
        if let Some(model) =
            manifest.model.as_ref().filter(|model| !self.models.is_empty() && !self.models.contains(model))
        {
            faults.push(format!("model: the catalogue has no {}, only {}", Quoted(model), self.models.join(", ")));
        }
        faults
    }

    /// Whether all of its endpoints are known to exist, which an outage may leave open.
    pub(super) fn is_sure_of(&self, manifest: &Manifest) -> bool {
        manifest.tools.iter().all(|tool| tool.endpoint().and_then(|endpoint| self.has(endpoint)) == Some(true))
    }

    /// `None` if an outage makes it impossible to tell.
    pub(crate) fn has(&self, endpoint: Endpoint<'_>) -> Option<bool> {
        match endpoint {
            Endpoint::Dataset(name) => Some(self.datasets.as_ref()?.iter().any(|known| known == name)),
            Endpoint::Tool(name) => {
                let has = self.tools.accepted.iter().any(|(_, manifest)| manifest.tool(name).is_some());
                (has || self.tools.is_complete).then_some(has)
            }
        }
    }
}
