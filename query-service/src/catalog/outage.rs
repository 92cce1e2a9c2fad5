//! Takes the datasets that no longer match the database out of service.

use cortex_host_config::{Location, Problems};

use super::Catalog;

/// A fault under one of these leaves a dataset with less than its whole rule.
const RULE_KEYS: [&str; 3] = ["scope", "scope_via", "rls"];

impl Catalog {
    /// Disables each dataset that has a problem, and each whose `scope_via` leads through a rule that has one.
    pub(crate) fn disable_faulty<'n>(&mut self, configured: impl Iterator<Item = &'n String>, problems: &Problems) {
        let location = |name: &str| Location::section("datasets").key(name);
        for name in configured {
            let mut causes: Vec<_> = problems.under(&location(name)).collect();
            let next = |id: &usize| self.datasets[*id].scoped_via;
            for id in std::iter::successors(self.datasets.get_index_of(name), next).skip(1) {
                let through = location(&self.datasets[id].name);
                RULE_KEYS.iter().for_each(|key| causes.extend(problems.under(&through.key(key))));
            }
            if !causes.is_empty() || !self.datasets.contains_key(name) {
                tracing::error!("the dataset {name} is out of service: {}", causes.join("; "));
                self.disabled.insert(name.clone());
            }
        }
    }
}
