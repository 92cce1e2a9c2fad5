//! The catalog as callers see it. No table's name, rule or SQL shows in it, apart from a join table's name.

use cortex_host_proto::query::v1 as wire;

use super::{Catalog, Column, Dataset, Relation, RelationKind};
use crate::value::Type;

impl Catalog {
    /// Every dataset in service, whoever may read it.
    pub(crate) fn manifest(&self) -> Vec<wire::Dataset> {
        let serves = |dataset: &&Dataset| !self.disabled.contains(&dataset.name);
        let works = |(_, relation): &(&str, &Relation)| relation.datasets().all(|id| serves(&&self.datasets[id]));
        let whole = |dataset: &Dataset| {
            let relations = dataset.relations.iter().map(|(name, relation)| (name.as_str(), relation));
            self.describe(dataset, dataset.columns.values(), relations.filter(works))
        };
        self.datasets.values().filter(serves).map(whole).collect()
    }

    pub(crate) fn describe<'c>(
        &self,
        dataset: &Dataset,
        columns: impl Iterator<Item = &'c Column>,
        relations: impl Iterator<Item = (&'c str, &'c Relation)>,
    ) -> wire::Dataset {
        let relation = |(name, relation): (&str, &Relation)| wire::Relation {
            name: name.to_owned(),
            dataset: self.datasets[relation.dataset].name.clone(),
            local_column: relation.on.0.clone(),
            remote_column: relation.on.1.clone(),
            through: match &relation.kind {
                RelationKind::ManyToMany(join_table) => join_table.name.clone(),
                RelationKind::Reference | RelationKind::Collection => String::new(),
            },
            to_many: relation.to_many,
        };
        wire::Dataset {
            name: dataset.name.clone(),
            description: dataset.description.clone(),
            columns: columns.map(describe_column).collect(),
            relations: relations.map(relation).collect(),
            max_rows: dataset.max_rows,
        }
    }
}

fn describe_column(column: &Column) -> wire::Column {
    let ty = match column.ty {
        Type::Integer | Type::WideInteger | Type::Decimal | Type::Float => wire::ColumnType::Number,
        Type::Text => wire::ColumnType::String,
        Type::Boolean => wire::ColumnType::Boolean,
        Type::Date | Type::Instant | Type::LocalDateTime => wire::ColumnType::Date,
    };
    wire::Column {
        name: column.name.clone(),
        r#type: ty.into(),
        description: column.description.clone().unwrap_or_default(),
        values: column.values.clone(),
    }
}
