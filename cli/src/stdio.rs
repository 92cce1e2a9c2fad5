//! What the one-shot commands read and print.

use std::io::{self, Write};

use anyhow::Context;
use serde_json::value::RawValue;

/// The argument's JSON as it was written, or standard input's if the argument is `-`.
pub(crate) fn json_argument(argument: &str, what: &str) -> anyhow::Result<Box<RawValue>> {
    let text = match argument {
        "-" => io::read_to_string(io::stdin()).with_context(|| format!("cannot read {what} from standard input"))?,
        text => text.to_owned(),
    };
    serde_json::from_str(text.trim_start_matches('\u{feff}')).with_context(|| format!("{what} is not JSON"))
}

pub(crate) fn print(line: &[u8]) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(line).and_then(|()| writeln!(out)) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
