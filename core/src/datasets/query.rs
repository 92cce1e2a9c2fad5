//! Turns a query's JSON into protobuf. Only shapes are checked here: names, types and counts are the worker's business.

use cortex_host_proto::query::v1::{self as wire, Comparator, filter, literal, operand};

use super::fields::{Fields, Keywords, Read, count, expected, fault, list, text};
use super::spelling::{self, Callee};
use crate::json::{Json, Quoted};

const KEYS: [&str; 14] = [
    "dataset",
    "join",
    "select",
    "filter",
    "groupBy",
    "aggregate",
    "having",
    "window",
    "compute",
    "qualify",
    "rank",
    "sort",
    "offset",
    "limit",
];

const OPERAND_SHAPES: &str =
    "a column's name, a number, {value}, {op, left, right}, {fn, unit, of}, {fn, args} or {case, else}";

pub(super) fn read<'j>(json: &'j Json, dataset: &str) -> Read<'j, wire::Query> {
    let fields = Fields::only(json, &KEYS)?;
    let present = |key| fields.get(key).filter(|value| !matches!(value, Json::List(items) if items.is_empty()));
    if let Some(named) = present("dataset")
        && text(named)? != dataset
    {
        return fault(named, format!("It must be the route's dataset, {}, or be left out.", Quoted(dataset)));
    }
    Ok(wire::Query {
        join: fields.list("join", text)?,
        filter: filters(fields, "filter")?,
        select: fields.list("select", item)?,
        group_by: fields.list("groupBy", item)?,
        aggregate: fields.list("aggregate", aggregate)?,
        having: filters(fields, "having")?,
        window: fields.list("window", window)?,
        compute: fields.list("compute", named)?,
        qualify: filters(fields, "qualify")?,
        rank: present("rank").map(rank).transpose()?,
        sort: fields.list("sort", sort)?,
        offset: present("offset").map(count).transpose()?.unwrap_or(0),
        limit: present("limit").map(count).transpose()?,
    })
}

fn item(json: &Json) -> Read<'_, wire::Item> {
    match json {
        Json::Text(_) => Ok(wire::Item { expr: Some(operand(json)?), alias: None }),
        Json::Object(_) => named(json),
        other => expected(other, "a column's name or {expr, as}"),
    }
}

fn named(json: &Json) -> Read<'_, wire::Item> {
    let fields = Fields::only(json, &["expr", "as"])?;
    Ok(wire::Item { expr: Some(fields.required("expr", operand)?), alias: Some(fields.required("as", text)?) })
}

fn aggregate(json: &Json) -> Read<'_, wire::Aggregate> {
    let fields = Fields::only(json, &["fn", "col", "filter", "as"])?;
    Ok(wire::Aggregate {
        function: fields.required("fn", |name| spelling::AGGREGATES.read(name))?.into(),
        col: fields.optional("col", operand)?,
        filter: filters(fields, "filter")?,
        alias: fields.required("as", text)?,
    })
}

fn window(json: &Json) -> Read<'_, wire::Window> {
    let fields = Fields::only(json, &["fn", "col", "partitionBy", "as"])?;
    Ok(wire::Window {
        function: fields.required("fn", |name| spelling::WINDOWS.read(name))?.into(),
        col: fields.optional("col", operand)?,
        partition_by: fields.list("partitionBy", text)?,
        alias: fields.required("as", text)?,
    })
}

fn rank(json: &Json) -> Read<'_, wire::Rank> {
    let fields = Fields::only(json, &["partitionBy", "sort", "n"])?;
    Ok(wire::Rank {
        partition_by: fields.list("partitionBy", text)?,
        sort: fields.required("sort", |keys| list(keys, sort))?,
        n: fields.required("n", count)?,
    })
}

fn sort(json: &Json) -> Read<'_, wire::Sort> {
    let fields = Fields::only(json, &["col", "dir"])?;
    let descending = fields.optional("dir", |direction| spelling::DIRECTIONS.read(direction))?;
    Ok(wire::Sort { col: fields.required("col", text)?, descending: descending.unwrap_or(false) })
}

fn filters<'j>(fields: Fields<'j>, key: &str) -> Read<'j, Vec<wire::Filter>> {
    match fields.get(key) {
        Some(one @ Json::Object(_)) => Ok(vec![filter(one)?]),
        None | Some(Json::List(_)) => fields.list(key, filter),
        Some(other) => expected(other, "a filter or a list of filters"),
    }
}

fn filter(json: &Json) -> Read<'_, wire::Filter> {
    let parts = |key| {
        let filters = Fields::only(json, &[key])?.required(key, |parts| list(parts, filter))?;
        Ok(wire::FilterList { filters })
    };
    let kind = match ["any", "all", "not", "col", "op"].into_iter().find(|key| json.get(key).is_some()) {
        Some("any") => filter::Kind::Any(parts("any")?),
        Some("all") => filter::Kind::All(parts("all")?),
        Some("not") => filter::Kind::Not(Box::new(Fields::only(json, &["not"])?.required("not", filter)?)),
        Some(_) => filter::Kind::Condition(condition(json)?),
        None => return unknown_shape(json, "a filter: {col, op, value}, {any: […]}, {all: […]} or {not: …}"),
    };
    Ok(wire::Filter { kind: Some(kind) })
}

fn condition(json: &Json) -> Read<'_, wire::Condition> {
    let fields = Fields::only(json, &["col", "op", "value"])?;
    let op = fields.required("op", |op| spelling::COMPARATORS.read(op))?;
    let mut condition =
        wire::Condition { col: Some(fields.required("col", operand)?), op: op.into(), ..Default::default() };
    match (op, fields.get("value")) {
        (Comparator::IsNull | Comparator::IsNotNull, None) => {}
        (Comparator::IsNull | Comparator::IsNotNull, Some(value)) => {
            return fault(value, "isNull and isNotNull take no value.");
        }
        (_, Some(null @ Json::Null)) => condition.values.push(literal(null)?),
        (Comparator::In | Comparator::NotIn | Comparator::Between, _) => {
            condition.values = fields.required("value", |values| list(values, literal))?;
        }
        (_, Some(other @ Json::Object(_))) => {
            condition.other = Some(Fields::only(other, &["col"])?.required("col", operand)?)
        }
        _ => condition.values.push(fields.required("value", literal)?),
    }
    Ok(condition)
}

fn literal(json: &Json) -> Read<'_, wire::Literal> {
    let kind = match json {
        Json::Text(text) => literal::Kind::Text(text.clone()),
        Json::Boolean(truth) => literal::Kind::Boolean(*truth),
        Json::Number(number) => {
            number.parse().map_or_else(|_| literal::Kind::Decimal(number.clone()), literal::Kind::Integer)
        }
        Json::Null => return fault(json, "A literal cannot be null. Test for null with isNull or isNotNull."),
        Json::List(_) | Json::Object(_) => return expected(json, "a string, a number or a boolean"),
    };
    Ok(wire::Literal { kind: Some(kind) })
}

fn operand(json: &Json) -> Read<'_, wire::Operand> {
    let kind = match json {
        Json::Text(name) => operand::Kind::Reference(name.clone()),
        Json::Number(_) => operand::Kind::Literal(literal(json)?),
        _ if json.get("fn").is_some() => call(json)?,
        _ if json.get("case").is_some() => operand::Kind::Cases(Box::new(cases(json)?)),
        _ if json.get("op").is_some() => operand::Kind::Arithmetic(Box::new(arithmetic(json)?)),
        _ if json.get("value").is_some() => {
            operand::Kind::Literal(Fields::only(json, &["value"])?.required("value", literal)?)
        }
        _ => return unknown_shape(json, OPERAND_SHAPES),
    };
    Ok(wire::Operand { kind: Some(kind) })
}

fn arithmetic(json: &Json) -> Read<'_, wire::Arithmetic> {
    let fields = Fields::only(json, &["op", "left", "right"])?;
    Ok(wire::Arithmetic {
        op: fields.required("op", |op| spelling::ARITHMETIC.read(op))?.into(),
        left: Some(Box::new(fields.required("left", operand)?)),
        right: Some(Box::new(fields.required("right", operand)?)),
    })
}

fn call(json: &Json) -> Read<'_, operand::Kind> {
    let date_call = |units: Keywords<wire::DateUnit>| {
        let fields = Fields::only(json, &["fn", "unit", "of"])?;
        let unit = fields.required("unit", |unit| units.read(unit))?.into();
        Ok(Box::new(wire::DateCall { unit, of: Some(Box::new(fields.required("of", operand)?)) }))
    };
    Ok(match Fields::among_others(json, &["fn"])?.required("fn", |name| spelling::FUNCTIONS.read(name))? {
        Callee::DateTrunc => operand::Kind::DateTrunc(date_call(spelling::PERIODS)?),
        Callee::DatePart => operand::Kind::DatePart(date_call(spelling::PARTS)?),
        Callee::Plain(function) => {
            let args = Fields::only(json, &["fn", "args"])?.required("args", |args| list(args, operand))?;
            operand::Kind::Call(wire::Call { function: function.into(), args })
        }
    })
}

fn cases(json: &Json) -> Read<'_, wire::Cases> {
    let branch = |json| {
        let fields = Fields::only(json, &["when", "then"])?;
        Ok(wire::Branch { when: Some(fields.required("when", filter)?), then: Some(fields.required("then", operand)?) })
    };
    let fields = Fields::only(json, &["case", "else"])?;
    Ok(wire::Cases {
        branches: fields.list("case", branch)?,
        otherwise: fields.optional("else", operand)?.map(Box::new),
    })
}

fn unknown_shape<'j, T>(json: &'j Json, shapes: &str) -> Read<'j, T> {
    match json.entries().first() {
        Some((key, _)) => fault(json, format!("Expected {shapes}, found an object with the key {}.", Quoted(key))),
        None => expected(json, shapes),
    }
}
