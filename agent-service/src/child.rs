//! The agent's loop, which runs in the sandbox: ask the model, call what it names, and go on until it answers.

use std::io::{self, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::channel::{Asks, Brief, Call, Called, Hello, Reply, Request, Turn};

/// Confines this process, and makes one run over its standard input and output. The parent ends it.
pub fn run() -> io::Result<std::convert::Infallible> {
    let Brief { handle, mut turns } = exchange(&Hello { unconfined: crate::confine().err() })?;
    let request = |asks| Request { handle: handle.clone(), asks };
    loop {
        let Reply { number, text, calls } = exchange(&request(Asks::Reply { turns: turns.clone() }))?;
        turns.push(Turn::Reply(number));
        if calls.is_empty() {
            turns.push(Turn::User(exchange(&request(Asks::Answer { text }))?));
            continue;
        }
        let mut results = Vec::new();
        for Call { id, name, arguments } in calls {
            let Called { text, is_error } = exchange(&request(Asks::Call { name, arguments }))?;
            results.push((id, if is_error { format!("Error: {text}") } else { text }));
        }
        turns.push(Turn::Results(results));
    }
}

fn exchange<Answer: DeserializeOwned>(message: &impl Serialize) -> io::Result<Answer> {
    writeln!(io::stdout(), "{}", serde_json::to_string(message)?)?;
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
