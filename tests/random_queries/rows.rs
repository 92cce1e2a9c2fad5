//! Random rows for the fixtures' schema, and the pools of values that queries draw on too.

use fastrand::Rng;

pub(super) const WORDS: [&str; 10] = ["belt", "Belt", "bolt ", " é", "École", "привет", "50%", "a_b", "it's", ""];
pub(super) const STATES: [&str; 3] = ["open", "done", "dropped"];
pub(super) const DECIMALS: [&str; 8] = ["0", "0.1", "0.2", "0.3", "-2.5", "1.05", "19.99", "7"];

/// Around the ends of weeks, quarters and years.
pub(super) const DAYS: [&str; 8] =
    ["1969-12-31", "2020-12-31", "2021-01-03", "2021-01-04", "2024-02-29", "2024-03-31", "2024-04-01", "2024-12-30"];
pub(super) const TIMES: [&str; 5] = ["00:00:00", "09:59:59.5", "10:00:00", "18:15:00", "23:59:59"];

/// Sums of these are exact in a double, so the order of adding does not matter.
const DOUBLES: [&str; 6] = ["0", "0.5", "-0.5", "2.5", "0.125", "12"];

const VISIBLE: u32 = 8;
const JOBS: u32 = 40;
const HIDDEN: std::ops::Range<u32> = 90..96;

pub(super) fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.u32(..choices.len() as u32) as usize]
}

/// The SQL that inserts the default user's rows, and the SQL that inserts everyone else's.
pub(super) fn generate(random: &mut Rng) -> (String, String) {
    let (mut visible, mut hidden) = (String::new(), String::new());
    for (table, count, kinds) in [
        ("site (id, org_id, name, parent_id, opened_on)", VISIBLE, "owkd"),
        ("skill (id, org_id, name)", VISIBLE, "ow"),
        (
            "job (id, org_id, site_id, state, hours, fee, weight, meter, is_urgent, booked_at, due_on, visit_at, note)",
            JOBS,
            "oksinxlbtdtw",
        ),
        ("part (id, job_id, name, quantity, price)", JOBS, "jwin"),
    ] {
        for id in (1..=count).chain(HIDDEN) {
            let is_hidden = HIDDEN.contains(&id);
            let cells: Vec<_> = kinds.chars().map(|kind| cell(random, kind, is_hidden)).collect();
            *(if is_hidden { &mut hidden } else { &mut visible }) +=
                &format!("INSERT INTO {table} VALUES ({id}, {});\n", cells.join(", "));
        }
    }
    for job in (1..=JOBS).chain(HIDDEN) {
        for skill in (1..=VISIBLE).chain(HIDDEN).filter(|_| random.u8(..8) == 0) {
            let is_hidden = HIDDEN.contains(&job) || HIDDEN.contains(&skill);
            *(if is_hidden { &mut hidden } else { &mut visible }) +=
                &format!("INSERT INTO job_skill VALUES ({job}, {skill}, NULL);\n");
        }
    }
    (visible, hidden)
}

fn cell(random: &mut Rng, kind: char, is_hidden: bool) -> String {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', "''"));
    match (kind, is_hidden) {
        ('o', _) => (1 + u8::from(is_hidden)).to_string(),
        ('j', true) => random.u32(HIDDEN).to_string(),
        ('j', false) => random.u32(1..=JOBS).to_string(),
        ('l', true) => pick(random, &["9223372036854775807", "-9223372036854775808"]).to_owned(),
        ('x', true) => pick(random, &["1.7e308", "-1.7e308"]).to_owned(),
        ('i', true) => "2147483647".to_owned(),
        _ if random.u8(..6) == 0 => "NULL".to_owned(),
        ('k', _) if random.u8(..5) == 0 => random.u32(HIDDEN).to_string(),
        ('k', _) => random.u32(1..=VISIBLE).to_string(),
        ('i' | 'l', _) => random.i32(-3..10).to_string(),
        ('n', _) => pick(random, &DECIMALS).to_owned(),
        ('x', _) => pick(random, &DOUBLES).to_owned(),
        ('b', _) => random.bool().to_string(),
        ('s', _) => quoted(pick(random, &STATES)),
        ('w', _) => quoted(pick(random, &WORDS)),
        ('d', _) => quoted(pick(random, &DAYS)),
        _ => format!("'{} {}'", pick(random, &DAYS), pick(random, &TIMES)),
    }
}
