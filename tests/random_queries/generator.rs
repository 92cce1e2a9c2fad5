//! Random valid queries that use every stage.
//!
//! A quotient or a mean may differ between engines in its last digit, so one is answered but never built upon.

use fastrand::Rng;
use serde_json::{Value, json};

use super::rows::{DAYS, DECIMALS, STATES, TIMES, WORDS, pick};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Integer,
    Decimal,
    Double,
    Text,
    /// Text with a list of values.
    State,
    Boolean,
    Date,
    Instant,
    Local,
}
use Kind::*;

const KINDS: [Kind; 9] = [Integer, Decimal, Double, Text, State, Boolean, Date, Instant, Local];

const JOB: [(&str, Kind); 12] = [
    ("id", Integer),
    ("hours", Integer),
    ("meter", Integer),
    ("meterSize", Integer),
    ("fee", Decimal),
    ("weight", Double),
    ("note", Text),
    ("state", State),
    ("isUrgent", Boolean),
    ("dueOn", Date),
    ("bookedAt", Instant),
    ("visitAt", Local),
];
const SITE: [(&str, Kind); 3] = [("id", Integer), ("name", Text), ("openedOn", Date)];
const PART: [(&str, Kind); 4] = [("quantity", Integer), ("price", Decimal), ("cost", Decimal), ("name", Text)];
const SKILL: [(&str, Kind); 2] = [("id", Integer), ("name", Text)];

type Names = Vec<(String, Kind)>;

/// A dataset and a body for it.
pub(super) fn call(random: &mut Rng) -> (&'static str, Value) {
    let (dataset, paths): (_, &[(&str, &[_])]) = match random.u8(..4) {
        0 => ("sites", &[("", &SITE), ("jobs.", &JOB), ("parent.", &SITE)]),
        1 => ("parts", &[("", &PART), ("job.", &JOB), ("job.site.", &SITE)]),
        2 => ("jobs", &[("", &JOB), ("skills.", &SKILL), ("parts.", &PART)]),
        _ => ("jobs", &[("", &JOB), ("site.", &SITE)]),
    };
    let named = |(path, columns): &(&str, &[(&str, Kind)])| {
        columns.iter().map(|(name, kind)| (format!("{path}{name}"), *kind)).collect::<Names>()
    };
    let zone = pick(
        random,
        &["UTC", "Pacific/Honolulu", "Asia/Kathmandu", "Pacific/Kiritimati", "Europe/London", "Australia/Lord_Howe"],
    );
    let query = Generator { random, names: paths.iter().flat_map(named).collect(), aliases: 0 }.query();
    (dataset, json!({ "query": query, "context": { "timeZone": zone } }))
}

struct Generator<'r> {
    random: &'r mut Rng,
    /// What the current stage may read.
    names: Names,
    aliases: usize,
}

impl Generator<'_> {
    fn query(mut self) -> Value {
        let mut query = json!({ "filter": self.some(0..=1, |this| this.filter(2)) });
        let is_grouped = self.random.bool();
        let mut row = Names::new();
        query[if is_grouped { "groupBy" } else { "select" }] =
            self.some(u8::from(!is_grouped)..=3, |this| this.item(&mut row));
        if is_grouped {
            query["aggregate"] = self.some(1..=3, |this| {
                let mut aggregate = this.reduction(&mut row, &["count", "countDistinct", "sum", "avg", "min", "max"]);
                aggregate["filter"] = this.some(0..=1, |this| this.filter(1));
                aggregate
            });
            query["aggregate"].as_array_mut().unwrap().push(json!({ "fn": "count", "as": "n" }));
            row.push(("n".to_owned(), Integer));
        }
        self.names.clone_from(&row);
        if is_grouped {
            query["having"] = self.rarely(|this| this.filter(1));
        }
        query["window"] = self.some(0..=1, |this| {
            let mut window = this.reduction(&mut row, &["count", "sum", "avg", "min", "max"]);
            window["partitionBy"] = this.some(0..=2, |this| this.name().0.into());
            window
        });
        self.names.clone_from(&row);
        query["compute"] = self.some(0..=2, |this| match this.random.bool() {
            true => this.item(&mut row),
            false => {
                json!({ "expr": { "op": "/", "left": this.number(1), "right": this.number(1) }, "as": this.alias() })
            }
        });
        self.names.clone_from(&row);
        query["qualify"] = self.rarely(|this| this.filter(1));
        if self.random.u8(..4) == 0 {
            let sort = self.some(1..=2, |this| json!({ "col": this.name().0, "dir": this.direction() }));
            query["rank"] = json!({ "partitionBy": self.some(0..=1, |this| this.name().0.into()), "sort": sort, "n": self.random.u8(1..4) });
        }
        self.random.shuffle(&mut row);
        query["sort"] = row.iter().map(|(name, _)| json!({ "col": name, "dir": self.direction() })).collect();
        query["offset"] = pick(self.random, &[0, 0, 0, 2]).into();
        query["limit"] = pick(self.random, &[3, 20, 500]).into();
        query
    }

    fn some(&mut self, count: std::ops::RangeInclusive<u8>, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.random.u8(count)).map(|_| make(self)).collect()
    }

    fn rarely(&mut self, make: impl FnMut(&mut Self) -> Value) -> Value {
        let count = u8::from(self.random.u8(..4) == 0);
        self.some(count..=count, make)
    }

    fn direction(&mut self) -> &'static str {
        pick(self.random, &["asc", "desc"])
    }

    fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("a{}", self.aliases)
    }

    fn name(&mut self) -> (String, Kind) {
        self.names[self.random.u32(..self.names.len() as u32) as usize].clone()
    }

    fn name_of(&mut self, kind: Kind) -> Option<Value> {
        let names: Vec<_> =
            self.names.iter().filter(|(_, known)| *known == kind).map(|(name, _)| name.as_str()).collect();
        (!names.is_empty()).then(|| pick(self.random, &names).into())
    }

    /// A kind that some readable name has.
    fn kind(&mut self) -> Kind {
        let kind = pick(self.random, &KINDS);
        if self.name_of(kind).is_some() { kind } else { self.name().1 }
    }

    fn item(&mut self, row: &mut Names) -> Value {
        let (kind, alias) = (self.kind(), self.alias());
        row.push((alias.clone(), kind));
        json!({ "expr": self.operand(kind, 2), "as": alias })
    }

    fn reduction(&mut self, row: &mut Names, functions: &[&str]) -> Value {
        let (function, alias) = (pick(self.random, functions), self.alias());
        let kind = match (function, self.kind()) {
            ("sum" | "avg", _) => pick(self.random, &[Integer, Decimal, Double]),
            ("min" | "max", Boolean) => Integer,
            (_, kind) => kind,
        };
        match function {
            "avg" => {}
            "count" | "countDistinct" => row.push((alias.clone(), Integer)),
            _ => row.push((alias.clone(), kind)),
        }
        json!({ "fn": function, "col": self.operand(kind, 1), "as": alias })
    }

    fn number(&mut self, depth: u8) -> Value {
        let kind = pick(self.random, &[Integer, Decimal, Double]);
        self.operand(kind, depth)
    }

    /// A date is asked for only where a name of that kind can be read.
    fn operand(&mut self, kind: Kind, depth: u8) -> Value {
        let Some(name) = self.name_of(kind) else { return json!({ "value": self.literal(kind) }) };
        if matches!(kind, Integer | Decimal | Text) && self.random.u8(..12) == 0 {
            return json!({ "value": self.literal(kind) });
        }
        let Some(depth) = depth.checked_sub(1).filter(|_| self.random.u8(..3) > 0) else { return name };
        let date = [Date, Instant, Local].map(|kind| self.name_of(kind)).into_iter().flatten().collect::<Vec<_>>();
        let date = self.random.choice(date);
        match (self.random.u8(..6), kind, date) {
            (0, ..) => {
                json!({ "fn": "coalesce", "args": [self.operand(kind, depth), { "value": self.literal(kind) }] })
            }
            (1, ..) => {
                json!({ "case": [{ "when": self.filter(depth), "then": self.operand(kind, depth) }], "else": name })
            }
            (2, Integer, Some(date)) => {
                let unit =
                    pick(self.random, &["year", "quarter", "month", "week", "day", "dayOfWeek", "hour", "minute"]);
                json!({ "fn": "datePart", "unit": unit, "of": date })
            }
            (3, Integer, _) => json!({ "fn": "length", "args": [self.operand(Text, depth)] }),
            (2, Decimal, _) => json!({ "fn": "round", "args": [self.operand(kind, depth), self.random.u8(..3)] }),
            (2, Double, _) => json!({ "fn": "round", "args": [self.operand(kind, depth)] }),
            (4, Integer | Decimal | Double, _) => json!({ "fn": "abs", "args": [self.operand(kind, depth)] }),
            (_, Integer | Decimal | Double, _) => {
                // Products stay small enough for every digit to fit a double.
                let (op, right) = match self.random.u8(..3) {
                    0 => ("*", pick(self.random, &[-3, 2, 10]).into()),
                    1 => ("+", self.operand(Integer, depth)),
                    _ => ("-", self.operand(kind, depth)),
                };
                json!({ "op": op, "left": self.operand(kind, depth), "right": right })
            }
            (_, Text, _) => {
                json!({ "fn": pick(self.random, &["lower", "upper", "trim"]), "args": [self.operand(Text, depth)] })
            }
            (_, Date, Some(date)) => {
                json!({ "fn": "dateTrunc", "unit": pick(self.random, &["day", "week", "month", "quarter", "year"]), "of": date })
            }
            _ => name,
        }
    }

    fn literal(&mut self, kind: Kind) -> Value {
        let (day, time) = (pick(self.random, &DAYS), pick(self.random, &TIMES));
        match kind {
            Integer => self.random.i32(-3..10).into(),
            Decimal => pick(self.random, &DECIMALS).parse().unwrap(),
            Double => pick(self.random, &[-0.5, 0.0, 0.5, 2.5]).into(),
            Text => pick(self.random, &WORDS).into(),
            State => pick(self.random, &STATES).into(),
            Boolean => self.random.bool().into(),
            Date => day.into(),
            Instant | Local if self.random.bool() => day.into(),
            Instant => format!("{day}T{time}{}", pick(self.random, &["", "Z", "+05:45", "-10:00"])).into(),
            Local => format!("{day}T{time}").into(),
        }
    }

    fn filter(&mut self, depth: u8) -> Value {
        match (depth.checked_sub(1), self.random.u8(..6)) {
            (Some(depth), 0) => return json!({ "not": self.filter(depth) }),
            (Some(depth), 1) => return json!({ "any": self.some(1..=3, |this| this.filter(depth)) }),
            (Some(depth), 2) => return json!({ "all": self.some(1..=2, |this| this.filter(depth)) }),
            _ => {}
        }
        let kind = self.kind();
        let col = self.operand(kind, depth.min(1));
        let comparison =
            pick(self.random, &["eq", "ne", "gt", "gte", "lt", "lte"][..if kind == Boolean { 2 } else { 6 }]);
        let (op, value) = match (self.random.u8(..8), kind) {
            (0, _) => return json!({ "col": col, "op": pick(self.random, &["isNull", "isNotNull"]) }),
            (1, _) => (pick(self.random, &["in", "notIn"]), self.some(1..=4, |this| this.literal(kind))),
            (2, _) if kind != Boolean => ("between", self.some(2..=2, |this| this.literal(kind))),
            (3 | 4, Text | State) => (
                pick(self.random, &["contains", "startsWith", "endsWith"]),
                pick(self.random, &["b", "LT", "é", "%", "_", "ВЕТ", "'", " "]).into(),
            ),
            (5, Instant | Local) if self.name_of(Date).is_some() => {
                (comparison, json!({ "col": self.operand(Date, 1) }))
            }
            (5, _) => (comparison, json!({ "col": self.operand(kind, depth.min(1)) })),
            _ => (comparison, self.literal(kind)),
        };
        json!({ "col": col, "op": op, "value": value })
    }
}
