//! Hands each part its sections of the configuration, and gathers their problems into one report.

use std::path::Path;

use anyhow::Context;
use cortex_host_config::{Document, Files, Keys, Location, OneOrMany, Problems};
use cortex_host_core::upstream::{AgentServices, ClientTls, Workers};
use cortex_host_gateway::Gateway;
use cortex_host_query_service::QueryService;
use serde::Deserialize;

const SECTIONS: &[&str] = &[
    "project",
    "gateway",
    "identity",
    "mcp",
    "sign_in",
    "console",
    "ops",
    "claims",
    "tenancy",
    "database",
    "query_service",
    "tool_services",
    "tools",
    "triggers",
    "agents",
    "agent_service",
    "model",
    "sandbox",
    "datasets",
];

const MAX_PROJECT_NAME: usize = 64;

pub(crate) struct Configuration {
    pub(crate) document: Document,
    pub(crate) project: String,
    pub(crate) problems: Problems,
}

/// `[query_service]` or `[agent_service]`: the hop between gateways and another role, which both read.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ServiceLink {
    pub(crate) endpoints: Option<OneOrMany>,
    pub(crate) key: Option<Keys>,
    tls: Option<ClientTls>,
    pub(crate) server_tls: Option<ServerTls>,
}

/// A hop's `server_tls`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ServerTls {
    pub(crate) cert_file: String,
    pub(crate) key_file: String,
    pub(crate) client_ca_file: Option<String>,
}

impl Configuration {
    pub(crate) fn load(path: &Path) -> anyhow::Result<Self> {
        Self::load_through(path, &Files::default())
    }

    pub(crate) fn load_through(path: &Path, files: &Files) -> anyhow::Result<Self> {
        let (document, mut problems) = (Document::load(path, files)?, Problems::default());
        document.allow_only(SECTIONS, &mut problems);
        let project: Option<String> = document.section("project", &mut problems);
        let project = project.unwrap_or_else(|| "default".to_owned());
        if !is_project_name(&project) {
            let rule = format!("it goes into URLs, so it takes 1 to {MAX_PROJECT_NAME} letters, digits, - and _");
            problems.add(Location::section("project"), rule);
        }
        Ok(Self { document, project, problems })
    }

    pub(crate) fn link(&mut self, section: &str) -> ServiceLink {
        self.document.section(section, &mut self.problems)
    }

    pub(crate) fn gateway(&mut self, link: &ServiceLink) -> Option<Gateway> {
        let has_datasets = link.endpoints.is_some() || self.document.has("datasets");
        Gateway::configure(&self.document, &self.project, has_datasets, &mut self.problems)
    }

    pub(crate) fn remote_workers(&mut self, link: &ServiceLink) -> Option<Workers> {
        let endpoints = link.endpoints.as_ref()?.as_slice();
        Workers::remote(endpoints, link.key.as_ref(), link.tls.as_ref(), &self.document, &mut self.problems)
    }

    pub(crate) fn remote_agent_services(&mut self, link: &ServiceLink) -> Option<AgentServices> {
        let endpoints = link.endpoints.as_ref()?.as_slice();
        AgentServices::remote(endpoints, link.key.as_ref(), link.tls.as_ref(), &self.document, &mut self.problems)
    }

    pub(crate) async fn query_service(&mut self) -> Option<QueryService> {
        QueryService::open(&self.document, &mut self.problems).await
    }

    /// As [`Self::accept`], and then logs the notes.
    pub(crate) fn accept_to_serve<T>(self, parts: Option<T>) -> anyhow::Result<T> {
        let notes = self.problems.notes().to_vec();
        self.accept(parts).inspect(|_| notes.iter().for_each(|note| tracing::info!("{note}")))
    }

    /// Gives the parts back only if the configuration had no problem at all.
    pub(crate) fn accept<T>(self, parts: Option<T>) -> anyhow::Result<T> {
        self.document.verdict(self.problems)?;
        parts.context("the configuration is incomplete")
    }
}

fn is_project_name(name: &str) -> bool {
    (1..=MAX_PROJECT_NAME).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
