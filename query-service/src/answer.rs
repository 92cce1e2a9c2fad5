//! Encodes rows as JSON, once, straight from the driver's values.

use cortex_host_proto::query::v1 as wire;
use jiff::fmt::temporal::DateTimePrinter;

use crate::calendar::Moment;
use crate::value::Type;
use crate::zone::Zone;

const PRINTER: DateTimePrinter = DateTimePrinter::new();

/// Up to here every whole double is written as an integer.
const WHOLE_DOUBLES_END: f64 = 1e15;

pub(crate) struct Answer {
    /// Each key as JSON with its colon, and the type of its values.
    keys: Vec<(Vec<u8>, Type)>,
    zone: Zone,
    max_rows: u32,
    max_bytes: usize,
    json: Vec<u8>,
    rows: u32,
    truncated: bool,
}

pub(crate) struct TooLarge;

/// Takes exactly one value. What does not fit the key's type is written as null.
pub(crate) struct CellWriter<'a> {
    json: &'a mut Vec<u8>,
    ty: Type,
    zone: Zone,
}

impl Answer {
    pub(crate) fn new<'k>(
        keys: impl Iterator<Item = (&'k str, Type)>,
        zone: Zone,
        max_rows: u32,
        max_bytes: usize,
    ) -> Self {
        let encode = |(key, ty)| {
            let mut json = Vec::new();
            write_json(&mut json, key);
            json.push(b':');
            (json, ty)
        };
        Self {
            keys: keys.map(encode).collect(),
            zone,
            max_rows,
            max_bytes,
            json: vec![b'['],
            rows: 0,
            truncated: false,
        }
    }

    /// For a statement that is run only to see that it runs.
    pub(crate) fn without_rows() -> Self {
        Self::new(std::iter::empty(), Zone::default(), 0, 0)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// A row past the limit is not written. It only marks the answer as truncated.
    pub(crate) fn add_row<E: From<TooLarge>>(
        &mut self,
        mut write_cell: impl FnMut(usize, CellWriter<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.rows == self.max_rows {
            self.truncated = true;
            return Ok(());
        }
        self.json.extend_from_slice(if self.rows == 0 { b"{" } else { b",{" });
        self.rows += 1;
        for (index, (key, ty)) in self.keys.iter().enumerate() {
            if index > 0 {
                self.json.push(b',');
            }
            self.json.extend_from_slice(key);
            write_cell(index, CellWriter { json: &mut self.json, ty: *ty, zone: self.zone })?;
            if self.json.len() > self.max_bytes {
                return Err(TooLarge.into());
            }
        }
        self.json.push(b'}');
        Ok(())
    }

    pub(crate) fn finish(mut self) -> wire::RunQueryResponse {
        self.json.push(b']');
        wire::RunQueryResponse {
            rows_json: self.json.into(),
            row_count: self.rows,
            truncated: self.truncated,
            ..Default::default()
        }
    }
}

impl<'a> CellWriter<'a> {
    pub(crate) fn null(self) {
        self.json.extend_from_slice(b"null");
    }

    pub(crate) fn text(self, text: &str) {
        write_json(self.json, text);
    }

    /// Booleans and dates arrive as integers too: a date as a [`Moment`].
    pub(crate) fn integer(self, number: i64) {
        match self.ty {
            Type::Boolean => write_json(self.json, &(number != 0)),
            ty if ty.is_date() => self.moment(Moment(number)),
            _ => write_json(self.json, &number),
        }
    }

    pub(crate) fn double(self, number: f64) {
        if number.fract() == 0.0 && number.abs() < WHOLE_DOUBLES_END {
            write_json(self.json, &(number as i64));
        } else {
            // This writes NaN and the infinities as null.
            write_json(self.json, &number);
        }
    }

    /// The buffer to which the caller appends a JSON number.
    pub(crate) fn digits(self) -> &'a mut Vec<u8> {
        self.json
    }

    fn moment(self, moment: Moment) {
        // Offsets from before standard time have seconds, for which RFC 3339 has no place.
        let offset = if self.ty == Type::Instant { self.zone.offset_at(moment) / 60 * 60 } else { 0 };
        // The last hours of the year 9999, a common "never", have no spelling east of Greenwich.
        let shifted = moment.shifted(offset).clock().filter(|_| moment.is_readable()).map(|clock| (clock, offset));
        let Some((clock, offset)) = shifted.or_else(|| Some((moment.clock()?, 0))) else { return self.null() };
        self.json.push(b'"');
        // Writing to memory cannot fail.
        let _ = match self.ty {
            Type::Date => PRINTER.print_date(&clock.date(), &mut *self.json),
            _ => PRINTER.print_datetime(&clock, &mut *self.json),
        };
        if self.ty == Type::Instant {
            write_offset(self.json, offset);
        }
        self.json.push(b'"');
    }
}

fn write_offset(json: &mut Vec<u8>, seconds: i32) {
    if seconds == 0 {
        return json.push(b'Z');
    }
    let digit = |number: u32| b'0' + (number % 10) as u8;
    let (hours, minutes) = (seconds.unsigned_abs() / 3600, seconds.unsigned_abs() / 60 % 60);
    let sign = if seconds < 0 { b'-' } else { b'+' };
    json.extend_from_slice(&[sign, digit(hours / 10), digit(hours), b':', digit(minutes / 10), digit(minutes)]);
}

fn write_json<T: serde::Serialize + ?Sized>(json: &mut Vec<u8>, value: &T) {
    // Writing a string or a number to memory cannot fail.
    let _ = serde_json::to_writer(json, value);
}
