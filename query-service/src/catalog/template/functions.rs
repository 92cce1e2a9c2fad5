//! What is known of the engines' functions, by name. Any other gives a value of an unknown kind.

use sqlparser::ast::{Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::Kind;

/// They give one of their arguments, or for `if` one of the last two.
pub(super) const CHOOSE: &[&str] = &["coalesce", "greatest", "if", "ifnull", "iif", "least", "max", "min", "nullif"];

/// They compare their first argument with the others.
pub(super) const EQUATE: &[&str] = &["field", "nullif", "strcmp"];
pub(super) const ORDER: &[&str] = &["greatest", "least", "max", "min"];

/// They look for one of their arguments in another.
pub(super) const SEARCH: &[&str] = &["find_in_set", "instr", "locate"];

/// An escaped wildcard in any of their arguments comes out still escaped.
pub(super) const KEEP_ESCAPES: &[&str] =
    &["coalesce", "concat", "concat_ws", "ifnull", "lcase", "lower", "ucase", "upper"];

/// What follows their first argument is a path, in which a claim could name any member.
pub(super) const TAKE_PATHS: &[&str] = &[
    "json_contains_path",
    "json_exists",
    "json_extract",
    "json_keys",
    "json_length",
    "json_query",
    "json_type",
    "json_value",
];

pub(super) const TAKE_A_UNIT_FIRST: &[&str] = &["get_format", "timestampadd", "timestampdiff"];

/// They take numbers, and so make one of any text.
pub(super) const COMPUTE: &[&str] =
    &["abs", "avg", "ceiling", "mod", "pow", "power", "round", "sign", "sum", "truncate"];

const GIVE_NUMBERS: &[&str] = &[
    "bit_count",
    "char_length",
    "count",
    "crc32",
    "datediff",
    "day",
    "field",
    "find_in_set",
    "inet_aton",
    "instr",
    "json_contains",
    "json_length",
    "json_overlaps",
    "length",
    "locate",
    "month",
    "strcmp",
    "timestampdiff",
    "unix_timestamp",
    "year",
];

const GIVE_TEXT: &[&str] = &[
    "bin_to_uuid",
    "concat",
    "concat_ws",
    "date_format",
    "elt",
    "group_concat",
    "hex",
    "json_unquote",
    "json_value",
    "lcase",
    "left",
    "lower",
    "lpad",
    "ltrim",
    "md5",
    "regexp_replace",
    "regexp_substr",
    "replace",
    "reverse",
    "right",
    "rpad",
    "rtrim",
    "sha1",
    "sha2",
    "split_part",
    "substr",
    "substring_index",
    "ucase",
    "upper",
];

const GIVE_OTHERS: &[&str] = &[
    "curdate",
    "current_date",
    "current_timestamp",
    "date",
    "date_add",
    "date_sub",
    "datetime",
    "from_base64",
    "from_unixtime",
    "inet6_aton",
    "now",
    "unhex",
    "utc_timestamp",
    "uuid_to_bin",
];

pub(super) fn kind(name: &str) -> Kind {
    let kinds = [
        (COMPUTE, Kind::Number),
        (GIVE_NUMBERS, Kind::Number),
        (GIVE_TEXT, Kind::Text),
        (GIVE_OTHERS, Kind::Other),
        (&["json_extract"], Kind::Json),
    ];
    kinds.into_iter().find(|(names, _)| names.contains(&name)).map_or(Kind::Unknown, |(_, kind)| kind)
}

pub(super) fn name(call: &Function) -> String {
    call.name.0.last().and_then(|part| part.as_ident()).map(|name| name.value.to_lowercase()).unwrap_or_default()
}

pub(super) fn arguments(call: &Function) -> Vec<&Expr> {
    let FunctionArguments::List(list) = &call.args else { return Vec::new() };
    let values = list.args.iter().filter_map(|argument| {
        let (FunctionArg::Unnamed(value)
        | FunctionArg::Named { arg: value, .. }
        | FunctionArg::ExprNamed { arg: value, .. }) = argument;
        if let FunctionArgExpr::Expr(value) = value { Some(value) } else { None }
    });
    values.collect()
}

pub(super) fn arguments_mut(call: &mut Function) -> Vec<&mut Expr> {
    let FunctionArguments::List(list) = &mut call.args else { return Vec::new() };
    let values = list.args.iter_mut().filter_map(|argument| {
        let (FunctionArg::Unnamed(value)
        | FunctionArg::Named { arg: value, .. }
        | FunctionArg::ExprNamed { arg: value, .. }) = argument;
        if let FunctionArgExpr::Expr(value) = value { Some(value) } else { None }
    });
    values.collect()
}
