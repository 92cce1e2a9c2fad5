//! Encodes rows as JSON, once, straight from the driver's values.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use cortex_host_proto::query::v1 as wire;
use jiff::fmt::temporal::DateTimePrinter;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::calendar::Moment;
use crate::sql::Width;
use crate::value::Type;
use crate::zone::Zone;

const PRINTER: DateTimePrinter = DateTimePrinter::new();

/// Up to here every whole double is written as an integer.
const WHOLE_DOUBLES_END: f64 = 1e15;

/// An answer may grow to this without one of the permits for large ones.
const SMALL_ANSWER_BYTES: usize = 1 << 20;

/// A shorter text is written first and measured afterwards.
const SHORT_TEXT_BYTES: usize = 4096;

pub(crate) struct Answer {
    /// Each key as JSON with its colon, and the type of its values.
    keys: Vec<(Vec<u8>, Type)>,
    zone: Zone,
    max_rows: u32,
    max_bytes: usize,
    json: Vec<u8>,
    rows: u32,
    truncated: bool,
    /// What stands for a text that the database kept back.
    marker: Option<String>,
    oversize: Option<Oversize>,
    /// Only a few answers may be large at once, which bounds their memory together.
    large_permits: Option<Arc<Semaphore>>,
    large_permit: Option<OwnedSemaphorePermit>,
}

#[derive(Clone, Copy, PartialEq)]
enum Oversize {
    WideRow,
    TooLarge,
}

pub(crate) struct TooLarge;

/// An answer's rows, which keep their permit until they have been sent.
struct Finished {
    json: Vec<u8>,
    _permit: Option<OwnedSemaphorePermit>,
}

/// Takes no more than a limit, since escaping can make a text six times as long.
struct LimitedWriter<'a>(&'a mut Vec<u8>, usize);

/// Takes exactly one value. What does not fit the key's type is written as null.
pub(crate) struct CellWriter<'a> {
    json: &'a mut Vec<u8>,
    ty: Type,
    zone: Zone,
    max_bytes: usize,
    marker: Option<&'a str>,
    oversize: &'a mut Option<Oversize>,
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
            marker: None,
            oversize: None,
            large_permits: None,
            large_permit: None,
        }
    }

    /// For the rows of a statement that was written for this width.
    pub(crate) fn bounded(self, width: Width, large_permits: &Arc<Semaphore>) -> Self {
        Self { marker: Some(width.marker()), large_permits: Some(Arc::clone(large_permits)), ..self }
    }

    /// Waits until the answer may be a large one.
    pub(crate) async fn acquire_large_permit(&mut self) {
        if let Some(permits) = self.large_permits.take() {
            self.large_permit = permits.acquire_owned().await.ok();
        }
    }

    /// To be awaited between rows.
    pub(crate) async fn pause(&mut self) {
        if self.json.len() > SMALL_ANSWER_BYTES {
            self.acquire_large_permit().await;
        }
        // Rows that have all arrived would be encoded in one go, and a worker that misses its pings is taken for lost.
        tokio::task::coop::consume_budget().await;
    }

    /// The rows are then of no use, and the rest are read only to keep the connection.
    pub(crate) fn has_wide_row(&self) -> bool {
        self.oversize == Some(Oversize::WideRow)
    }

    pub(crate) fn note_wide_row(&mut self) {
        self.oversize = Some(Oversize::WideRow);
    }

    /// For a statement that is run only to see that it runs.
    pub(crate) fn without_rows() -> Self {
        Self::new(std::iter::empty(), Zone::default(), 0, 0)
    }

    pub(crate) fn row_count(&self) -> u32 {
        self.rows
    }

    /// A row past the limit is not written. It only marks the answer as truncated.
    pub(crate) fn add_row<E: From<TooLarge>>(
        &mut self,
        mut write_cell: impl FnMut(usize, CellWriter<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.rows == self.max_rows || self.has_wide_row() {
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
            let Self { json, zone, max_bytes, marker, oversize, .. } = self;
            let (zone, max_bytes, marker) = (*zone, *max_bytes, marker.as_deref());
            write_cell(index, CellWriter { json, ty: *ty, zone, max_bytes, marker, oversize })?;
            if self.json.len() > self.max_bytes || self.oversize == Some(Oversize::TooLarge) {
                return Err(TooLarge.into());
            }
        }
        self.json.push(b'}');
        Ok(())
    }

    pub(crate) fn finish(mut self) -> wire::RunQueryResponse {
        self.json.push(b']');
        wire::RunQueryResponse {
            rows_json: Bytes::from_owner(Finished { json: self.json, _permit: self.large_permit }),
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
        if self.marker == Some(text) {
            *self.oversize = Some(Oversize::WideRow);
        } else if text.len() <= SHORT_TEXT_BYTES {
            write_json(self.json, text);
        } else if serde_json::to_writer(LimitedWriter(self.json, self.max_bytes), text).is_err() {
            *self.oversize = Some(Oversize::TooLarge);
        }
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

impl AsRef<[u8]> for Finished {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

impl Write for LimitedWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Self(json, max_bytes) = self;
        let wanted = json.len() + bytes.len();
        if wanted > *max_bytes {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        // Doubling must not go far past the limit.
        if wanted > json.capacity() {
            json.reserve_exact((wanted * 2).min(max_bytes.saturating_add(SHORT_TEXT_BYTES)) - json.len());
        }
        json.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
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
