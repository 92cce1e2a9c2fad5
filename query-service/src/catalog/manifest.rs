//! The catalog as callers see it. No table's name, rule or SQL shows in it, apart from a join table's name.

use cortex_host_proto::query::v1 as wire;

use super::{Catalog, Column, Dataset, Relation, RelationKind};
use crate::value::Type;

impl Catalog {
    pub(crate) fn manifest(&self) -> Vec<wire::Dataset> {
        self.datasets.values().filter(|dataset| self.serves(dataset)).map(|dataset| self.describe(dataset)).collect()
    }

    fn serves(&self, dataset: &Dataset) -> bool {
        !self.disabled.contains(&dataset.name)
    }

    fn describe(&self, dataset: &Dataset) -> wire::Dataset {
        let relation = |(name, relation): (&String, &Relation)| wire::Relation {
            name: name.clone(),
            dataset: self.datasets[relation.dataset].name.clone(),
            local_column: relation.on.0.clone(),
            remote_column: relation.on.1.clone(),
            through: match &relation.kind {
                RelationKind::ManyToMany(join_table) => join_table.name.clone(),
                RelationKind::Reference | RelationKind::Collection => String::new(),
            },
        };
        let works =
            |(_, relation): &(&String, &Relation)| relation.datasets().all(|id| self.serves(&self.datasets[id]));
        wire::Dataset {
            name: dataset.name.clone(),
            description: dataset.description.clone(),
            columns: dataset.columns.values().map(describe_column).collect(),
            relations: dataset.relations.iter().filter(works).map(relation).collect(),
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
