//! The JSON that describes datasets.

use cortex_host_proto::query::v1 as wire;
use serde_json::{Map, Value, json};

use super::spelling;

pub(super) fn manifest_json(datasets: Vec<wire::Dataset>) -> String {
    json!({ "version": 1, "datasets": datasets.into_iter().map(dataset_json).collect::<Value>() }).to_string()
}

pub(crate) fn dataset_json(dataset: wire::Dataset) -> Value {
    let column = |column: wire::Column| {
        let mut described = json!({ "name": column.name, "type": spelling::column_type(column.r#type()) });
        if !column.description.is_empty() {
            described["description"] = column.description.into();
        }
        if !column.values.is_empty() {
            described["values"] = column.values.into();
        }
        described
    };
    let relation = |relation: wire::Relation| {
        let mut described =
            json!({ "dataset": relation.dataset, "on": [relation.local_column, relation.remote_column] });
        if !relation.through.is_empty() {
            described["through"] = relation.through.into();
        }
        (relation.name, described)
    };
    json!({
        "name": dataset.name,
        "description": dataset.description,
        "columns": dataset.columns.into_iter().map(column).collect::<Value>(),
        "relations": dataset.relations.into_iter().map(relation).collect::<Map<_, _>>(),
        "maxRows": dataset.max_rows,
    })
}
