//! The `[database]` and `[datasets]` sections as written. The catalog checks what they mean.

use std::num::NonZeroUsize;
use std::time::Duration;

use cortex_host_config::Interval;
use cortex_host_config::claims::RequireSettings;
use indexmap::IndexMap;
use serde::Deserialize;

use crate::admission::Limits;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DatabaseSettings {
    pub(crate) url: Option<String>,
    pub(crate) query_timeout: Interval,
    pub(crate) zone_offsets: ZoneOffsets,
    pub(crate) bare_dates: BareDates,
    pub(crate) max_connections: NonZeroUsize,
    pub(crate) max_connections_per_user: Option<NonZeroUsize>,
    pub(crate) max_queued: usize,
    pub(crate) queue_timeout: Interval,
    pub(crate) max_answer_bytes: NonZeroUsize,
    pub(crate) settings: IndexMap<String, String>,
    pub(crate) claims_query: Option<String>,
    pub(crate) pooler: bool,
    pub(crate) schema_check_interval: Interval,
}

impl DatabaseSettings {
    pub(crate) fn limits(&self) -> Limits {
        let running = self.max_connections.get();
        let running_per_user = self.max_connections_per_user.map_or(running.div_ceil(2), NonZeroUsize::get);
        Limits { running, running_per_user, waiting: self.max_queued, wait: self.queue_timeout.0 }
    }
}

impl Default for DatabaseSettings {
    fn default() -> Self {
        Self {
            url: None,
            query_timeout: Interval(Duration::from_secs(10)),
            zone_offsets: ZoneOffsets::Historical,
            bare_dates: BareDates::WholeDay,
            max_connections: const { NonZeroUsize::new(16).unwrap() },
            max_connections_per_user: None,
            max_queued: 256,
            queue_timeout: Interval(Duration::from_secs(1)),
            max_answer_bytes: const { NonZeroUsize::new(16 << 20).unwrap() },
            settings: IndexMap::new(),
            claims_query: None,
            pooler: false,
            schema_check_interval: Interval(Duration::from_secs(2)),
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ZoneOffsets {
    Current,
    Historical,
}

/// What a date stands for when it is compared with a time.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BareDates {
    WholeDay,
    Midnight,
}

pub(crate) type AllDatasets = IndexMap<String, DatasetSettings>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DatasetSettings {
    pub(crate) table: Option<String>,
    pub(crate) schema: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) scope: Option<String>,
    pub(crate) scope_via: Option<String>,
    pub(crate) rls: bool,
    pub(crate) public: bool,
    pub(crate) require: Option<RequireSettings>,
    pub(crate) exclude: Vec<String>,
    pub(crate) only: Option<Vec<String>>,
    pub(crate) primary: bool,
    pub(crate) order_by: Vec<OrderSettings>,
    pub(crate) max_rows: Option<i64>,
    pub(crate) columns: IndexMap<String, ColumnSettings>,
    pub(crate) relations: IndexMap<String, RelationSettings>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OrderSettings {
    pub(crate) col: String,
    pub(crate) dir: Option<Direction>,
}

#[derive(Clone, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Direction {
    Asc,
    Desc,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ColumnSettings {
    /// The table's column that goes by this name.
    pub(crate) column: Option<String>,
    pub(crate) sql: Option<String>,
    #[serde(rename = "type")]
    pub(crate) ty: Option<DeclaredType>,
    pub(crate) description: Option<String>,
    pub(crate) values: Option<Vec<String>>,
    pub(crate) require: Option<RequireSettings>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DeclaredType {
    String,
    Integer,
    Number,
    Boolean,
    Date,
    Instant,
    LocalDatetime,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RelationSettings {
    pub(crate) dataset: String,
    pub(crate) on: Vec<String>,
}

impl ColumnSettings {
    /// Whether its key is a new name, and not that of one of the table's columns.
    pub(crate) fn is_named_here(&self) -> bool {
        self.sql.is_some() || self.column.is_some()
    }
}
