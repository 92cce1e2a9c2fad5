//! A dataset while the catalog is being built.

use cortex_host_config::Location;

use super::Dataset;
use crate::settings::DatasetSettings;

/// A dataset under construction, beside what it is built from.
pub(super) struct Draft<'a> {
    pub(super) dataset: Dataset,
    pub(super) settings: &'a DatasetSettings,
    pub(super) location: Location,
    /// A position in `Schema::tables`.
    pub(super) table: usize,
}
