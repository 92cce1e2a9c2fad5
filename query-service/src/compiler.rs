//! The stages that need no database: bind, plan and render.

use std::sync::Arc;

use cortex_host_proto::query::v1 as wire;
use jiff::Timestamp;
use serde_json::Value as Json;
use tracing::info_span;

use crate::answer::Answer;
use crate::bind::bind;
use crate::catalog::Catalog;
use crate::failure::{Failure, Locate, Outcome};
use crate::plan::plan;
use crate::settings::{BareDates, DatabaseSettings, ZoneOffsets};
use crate::sql::{Dialect, Statement, Width, render};
use crate::zone::Zone;

pub(crate) struct Compiler {
    pub(crate) catalog: Catalog,
    dialect: Arc<dyn Dialect>,
    zone_offsets: ZoneOffsets,
    bare_dates: BareDates,
    pub(crate) max_answer_bytes: usize,
}

impl Compiler {
    pub(crate) fn new(catalog: Catalog, dialect: Arc<dyn Dialect>, settings: &DatabaseSettings) -> Self {
        let DatabaseSettings { zone_offsets, bare_dates, max_answer_bytes, .. } = *settings;
        Self { catalog, dialect, zone_offsets, bare_dates, max_answer_bytes: max_answer_bytes.get() }
    }

    /// The query's statement, and the empty answer that will encode its rows. `payload` is the user's claims.
    pub(crate) fn compile(
        &self,
        request: &wire::RunQueryRequest,
        payload: &Json,
        width: Width,
    ) -> Outcome<(Statement, Answer)> {
        let claims = self.catalog.claims.read(payload).map_err(Failure::forbidden)?;
        let offsets = if request.historical_offsets { ZoneOffsets::Historical } else { self.zone_offsets };
        let zone = request.time_zone.as_deref().map(|name| Zone::named(name, offsets, Timestamp::now()));
        let zone = zone.transpose().at("timeZone").at("context")?.unwrap_or_default();
        let empty = wire::Query::default();
        let query = request.query.as_ref().unwrap_or(&empty);
        let bare_dates = if request.whole_days { BareDates::WholeDay } else { self.bare_dates };

        let bound =
            info_span!("bind").in_scope(|| bind(&self.catalog, &request.dataset, query, &claims, zone, bare_dates))?;
        let plan = info_span!("plan").in_scope(|| plan(bound));
        let mut statement = info_span!("render").in_scope(|| render(&plan, &claims, &*self.dialect, width))?;
        statement.policies = self.catalog.policies(plan.sources.iter().map(|source| source.rows), &claims);

        let keys = plan.answer.row.iter().map(|(key, expr)| (key.as_str(), expr.ty));
        Ok((statement, Answer::new(keys, zone, plan.answer.limit, self.max_answer_bytes)))
    }
}
