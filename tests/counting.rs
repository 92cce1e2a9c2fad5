//! An aggregate counts each row once, whatever else the query joins.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::{Database, Engine, Host, Topology, on_each_engine};

on_each_engine!(random_aggregates_agree_with_the_definition, rows_with_no_key_are_told_apart);

async fn rows_with_no_key_are_told_apart(engine: Engine) {
    let schema = "
        CREATE TABLE bill (code integer, total integer); CREATE TABLE line (code integer, units integer);
        CREATE TABLE rate (code integer UNIQUE, factor integer); CREATE VIEW lines_again AS SELECT * FROM line;
        INSERT INTO bill VALUES (1, 10), (1, 10), (NULL, 5); INSERT INTO line VALUES (1, 2), (1, 2), (1, 3);
        INSERT INTO rate VALUES (1, 7), (NULL, 1), (NULL, 1)";
    let datasets = "[datasets]
        line.public = true
        lines_again.public = true
        rate = { public = true, relations.bills = { dataset = 'bill', on = ['code', 'code'] } }
        [datasets.bill]
        public = true
        relations.lines = { dataset = 'line', on = ['code', 'code'] }
        relations.again = { dataset = 'lines_again', on = ['code', 'code'] }
        relations.rate = { dataset = 'rate', on = ['code', 'code'] }";
    let database = Database::new(engine, schema).await.for_a_reader().await;
    let host = Host::start(&database, datasets, Topology::OneProcess);
    let sums = |columns: &[&str]| {
        let sum = |(at, column)| json!({ "fn": "sum", "col": column, "as": format!("s{at}") });
        json!({ "aggregate": columns.iter().enumerate().map(sum).collect::<Value>() })
    };
    let all = sums(&["total", "lines.units", "again.units", "rate.factor"]);
    assert_eq!(host.query("bill", all).await.rows(), json!([[25, 14, 14, 14]]));
    assert_eq!(host.query("rate", sums(&["factor", "bills.total"])).await.rows(), json!([[9, 20]]));

    let through_a_unique_key = sums(&["total", "rate.factor"]).to_string();
    let shown = database.run(&database.configured(datasets), &["query", "bill", &through_a_unique_key, "--sql"]);
    assert!(shown.stdout.contains("sum(") && !shown.stdout.contains("row_number"), "{shown:?}");
}

/// The tables of a joined row, in order. `kid` and `pet` are collections of `home`, and `toy` is one of `kid`.
const PATHS: [&str; 4] = ["", "kid.", "kid.toy.", "pet."];

#[derive(Clone, Copy)]
struct Row {
    id: usize,
    parent: usize,
    n: i64,
    is_hidden: bool,
}

async fn random_aggregates_agree_with_the_definition(engine: Engine) {
    let mut random = fastrand::Rng::with_seed(12);
    let mut table = |size: usize, parents: usize| -> Vec<_> {
        let row = |id| Row { id, parent: random.usize(..parents), n: random.i64(1..4), is_hidden: random.u8(..5) == 0 };
        (0..size).map(row).collect()
    };
    let tables = [table(7, 1), table(12, 6), table(20, 10), table(10, 6)];
    let (mut schema, mut datasets) = (String::new(), "[claims]\norg.type = 'integer'\n[datasets]\n".to_owned());
    for ((name, parent), rows) in
        [("home", "home"), ("kid", "home"), ("toy", "kid"), ("pet", "home")].iter().zip(&tables)
    {
        let values =
            rows.iter().map(|row| format!("({}, {}, {}, {})", row.id, row.parent, row.n, u8::from(!row.is_hidden)));
        schema += &format!(
            "CREATE TABLE {name} (id integer PRIMARY KEY, up integer REFERENCES {parent} (id), n integer, org integer);
             INSERT INTO {name} VALUES {};",
            values.collect::<Vec<_>>().join(", ")
        );
        datasets += &format!("{name}.scope = 'org = {{{{org}}}}'\n");
    }
    let database = Database::new(engine, &schema).await;
    let host = Host::start(&database, &datasets, Topology::OneProcess);
    let partners = |table: usize, of: Option<Row>| {
        let is_partner = |row: &&Row| !row.is_hidden && of.is_some_and(|of| of.id == row.parent);
        let found: Vec<_> = tables[table].iter().filter(is_partner).copied().map(Some).collect();
        if found.is_empty() { vec![None] } else { found }
    };
    let mut joined = Vec::new();
    for home in tables[0].iter().filter(|row| !row.is_hidden).copied().map(Some) {
        for kid in partners(1, home) {
            for toy in partners(2, kid) {
                joined.extend(partners(3, home).into_iter().map(|pet| [home, kid, toy, pet]));
            }
        }
    }

    for _ in 0..60 {
        let mut perhaps = || random.bool().then(|| random.usize(..4));
        let (key, filter) = (perhaps(), perhaps());
        let aggregates = [(); 3].map(|()| (perhaps(), perhaps()));
        let column = |table: usize| format!("{}n", PATHS[table]);
        let is_large = |table: Option<usize>| -> Value {
            table.iter().map(|table| json!({ "col": column(*table), "op": "gt", "value": 1 })).collect()
        };
        let aggregate = |(at, (of, own)): (usize, &(Option<usize>, _))| match of {
            Some(of) => json!({ "fn": "sum", "col": column(*of), "filter": is_large(*own), "as": format!("a{at}") }),
            None => json!({ "fn": "count", "filter": is_large(*own), "as": format!("a{at}") }),
        };
        let query = json!({
            "filter": is_large(filter),
            "groupBy": Vec::from_iter(key.map(column)),
            "aggregate": aggregates.iter().enumerate().map(aggregate).collect::<Value>(),
        });

        let passes =
            |row: &[Option<Row>; 4], table: Option<usize>| table.is_none_or(|at| row[at].is_some_and(|row| row.n > 1));
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for row in joined.iter().filter(|row| passes(row, filter)) {
            groups.entry(key.map(|table| row[table].map(|row| row.n))).or_default().push(row);
        }
        let value = |rows: &[&[Option<Row>; 4]], (of, own): (Option<usize>, Option<usize>)| {
            let read: Vec<_> = if of.is_some() { vec![of] } else { vec![key, filter, own] };
            let in_unit = |table: &usize| {
                read.iter().flatten().any(|read| PATHS[*read].starts_with(PATHS[*table])) || *table == 0
            };
            let unit = |row: &&[Option<Row>; 4]| {
                let ids: Vec<_> = (0..4).filter(in_unit).map(|table| row[table].map(|row| row.id)).collect();
                (ids, of.and_then(|table| row[table]).map(|row| row.n))
            };
            let units: BTreeSet<_> = rows.iter().filter(|row| passes(row, own)).map(unit).collect();
            of.map_or(json!(units.len()), |_| json!(units.iter().filter_map(|(_, n)| *n).reduce(|a, b| a + b)))
        };
        let row = |(key, rows): (&Option<Option<i64>>, &Vec<_>)| {
            key.iter()
                .map(|key| json!(key))
                .chain(aggregates.map(|one| value(rows, one)))
                .collect::<Value>()
                .to_string()
        };
        let answered = host.query("home", &query).await.rows();
        let answered: BTreeSet<_> = answered.as_array().unwrap().iter().map(Value::to_string).collect();
        assert_eq!(answered, groups.iter().map(row).collect(), "{query}");
    }
}
