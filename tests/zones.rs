//! Days and offsets in the user's zone, on servers that are given no zone tables.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::support::{Database, Engine, Host, Reply, Topology, on_each_engine};

on_each_engine!(a_short_day_and_a_skipped_midnight, every_change_of_offset_is_followed, a_date_is_its_whole_day);

async fn start(engine: Engine, rows: &str) -> (Database, Host) {
    let sql = format!("CREATE TABLE sale (at timestamptz, day date, n integer); INSERT INTO sale VALUES {rows}");
    let database = Database::new(engine, &sql).await;
    let datasets = "[datasets.sale]\npublic = true\nmax_rows = 5000\norder_by = [{ col = 'n' }]";
    let host = Host::start(&database, datasets, Topology::OneProcess);
    (database, host)
}

async fn ask(host: &Host, zone: &str, query: Value) -> Reply {
    host.call("sale", &Value::Null, &json!({ "query": query, "context": { "timeZone": zone } })).await
}

async fn a_short_day_and_a_skipped_midnight(engine: Engine) {
    let rows =
        "('2025-03-09 04:30:00', NULL, 1), ('2025-03-09 05:30:00', NULL, 10), ('2025-03-10 03:30:00', NULL, 100),
        ('2025-03-10 04:30:00', NULL, 1000), ('2018-11-04 02:59:59', NULL, 2000), ('2018-11-04 03:00:00', NULL, 3000),
        ('1880-01-01 12:00:00', NULL, 4000), (NULL, NULL, 5000)";
    let (_database, host) = start(engine, rows).await;
    let day = json!({ "expr": { "fn": "dateTrunc", "unit": "day", "of": "at" }, "as": "d" });
    let by_day = json!({ "groupBy": [day], "aggregate": [{ "fn": "sum", "col": "n", "as": "n" }], "having": { "col": "d", "op": "eq", "value": "2025-03-09" } });
    assert_eq!(ask(&host, "America/New_York", by_day).await.rows(), json!([["2025-03-09", 110]]));
    let within = |from, to| json!({ "select": ["at"], "filter": [{ "col": "at", "op": "gte", "value": from }, { "col": "at", "op": "lt", "value": to }] });
    let short_day = json!(["2025-03-09T00:30:00-05:00", "2025-03-09T23:30:00-04:00"]);
    assert_eq!(ask(&host, "us/eastern", within("2025-03-09", "2025-03-10")).await.column(), short_day);
    assert_eq!(
        ask(&host, "America/Sao_Paulo", within("2018-11-04", "2018-11-05")).await.column(),
        json!(["2018-11-04T01:00:00-02:00"])
    );
    let year = json!({ "col": { "fn": "datePart", "unit": "year", "of": "first" }, "op": "eq", "value": 1880 });
    let earliest =
        json!({ "groupBy": ["n"], "aggregate": [{ "fn": "min", "col": "at", "as": "first" }], "having": year });
    assert_eq!(ask(&host, "America/New_York", earliest).await.column(), json!([4000]));
    // The offset was -04:56:02, and the spelling must still be that of the same instant.
    assert_eq!(
        ask(&host, "America/New_York", within("0001-01-01", "1900-01-01")).await.column(),
        json!(["1880-01-01T07:04:00-04:56"])
    );
}

async fn a_date_is_its_whole_day(engine: Engine) {
    let rows = "('2026-11-01 03:59:59.999999', '2026-11-01', 1), ('2026-11-01 04:00:00', '2026-11-01', 2),
        ('2026-11-02 04:59:59.999999', '2026-11-01', 3), ('2026-12-01 04:59:59', '2026-11-01', 4),
        ('2026-12-01 05:00:00', '2026-11-01', 5), (NULL, '2026-11-01', 6), ('9999-12-31 23:00:00', '9999-12-31', 7)";
    let (database, host) = start(engine, rows).await;
    let found = async |host: &Host, zone, op: &str, value: Value| {
        ask(host, zone, json!({ "select": ["n"], "filter": { "col": "at", "op": op, "value": value } })).await.column()
    };
    for (op, value, expected) in [
        ("eq", json!("2026-11-01"), json!([2, 3])),
        ("ne", json!("2026-11-01"), json!([1, 4, 5, 7])),
        ("between", json!(["2026-11-01", "2026-11-30"]), json!([2, 3, 4])),
        ("gt", json!("2026-11-30"), json!([5, 7])),
        ("lte", json!("9999-12-31"), json!([1, 2, 3, 4, 5, 7])),
        ("in", json!(["2026-11-30", "2026-11-01T04:00:00Z", "2026-10-31"]), json!([1, 2, 4])),
        ("notIn", json!(["2026-11-30", "2026-11-01"]), json!([1, 5, 7])),
        ("eq", json!({ "col": "day" }), json!([2, 3, 7])),
        ("gt", json!({ "col": "day" }), json!([4, 5])),
    ] {
        assert_eq!(found(&host, "America/New_York", op, value.clone()).await, expected, "{op} {value}");
    }
    let due = json!({ "select": ["n"], "filter": { "col": "day", "op": "lte", "value": { "col": "at" } } });
    assert_eq!(ask(&host, "Asia/Tokyo", due).await.column(), json!([1, 2, 3, 4, 5, 7]));

    let as_cortex =
        Host::start(&database, "bare_dates = 'midnight'\n[datasets.sale]\npublic = true", Topology::OneProcess);
    for value in [json!("2026-11-01"), json!({ "col": "day" })] {
        assert_eq!(found(&as_cortex, "America/New_York", "eq", value).await, json!([2]));
    }
}

/// The zones have half-hour offsets and changes, midnights skipped and repeated, a day skipped, and a month's pause.
async fn every_change_of_offset_is_followed(engine: Engine) {
    let zones = [
        "America/New_York",
        "America/St_Johns",
        "Australia/Lord_Howe",
        "America/Havana",
        "America/Santiago",
        "Pacific/Apia",
        "Africa/Casablanca",
        "Asia/Kolkata",
    ];
    let mut instants = Vec::new();
    for (zone, year) in
        zones.iter().flat_map(|zone| [1945, 2011, 2025, 2099, 2100, 2400, 9998].map(|year| (zone, year)))
    {
        let (zone, start) =
            (TimeZone::get(zone).unwrap(), format!("{year}-01-01T00:00Z").parse::<Timestamp>().unwrap());
        let changes = zone.following(start).take(3).map(|change| change.timestamp());
        instants.extend(changes.flat_map(|at| [at - 1.hour(), at - 1.millisecond(), at, at + 1.hour()]));
    }
    let row = |(n, at): (usize, &Timestamp)| format!("('{}', '{}', {n})", at.strftime("%F %T%.3f"), at.strftime("%F"));
    let (_database, host) = start(engine, &instants.iter().enumerate().map(row).collect::<Vec<_>>().join(", ")).await;

    let call =
        |function, unit| json!({ "expr": { "fn": function, "unit": unit, "of": "at" }, "as": format!("{unit}Of") });
    let has_begun =
        json!({ "case": [{ "when": { "col": "at", "op": "gte", "value": { "col": "day" } }, "then": 1 }], "else": 0 });
    let select = json!(["at", call("dateTrunc", "day"), call("datePart", "hour"), call("datePart", "minute"), { "expr": has_begun, "as": "begun" }]);
    for zone in zones {
        let answered = ask(&host, zone, json!({ "select": select })).await.rows();
        for (at, got) in instants.iter().zip(answered.as_array().unwrap()) {
            let local = at.in_tz(zone).unwrap();
            let midnight = TimeZone::UTC.to_datetime(*at).date().in_tz(zone).unwrap();
            let written = local.strftime("%FT%T%.f%:z").to_string().replace("+00:00", "Z");
            assert_eq!(
                *got,
                json!([written, local.date().to_string(), local.hour(), local.minute(), u8::from(local >= midnight)]),
                "{zone}"
            );
        }
        assert_eq!(answered.as_array().unwrap().len(), instants.len());
    }
}
