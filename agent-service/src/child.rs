//! The agent's loop, which runs in the sandbox: ask the model, call what it names, and go on until it answers.

use std::io::{self, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::channel::{Call, CallResult, ChildRequest, ReadyMessage, Reply, Request, StartMessage, Turn};

/// Confines this process, and makes one run over its standard input and output. The parent ends it.
pub fn run() -> io::Result<std::convert::Infallible> {
    let StartMessage { handle, mut turns } = exchange(&ReadyMessage { unconfined: crate::confine().err() })?;
    let request = |kind| Request { handle: handle.clone(), kind };
    loop {
        let Reply { number, text, calls } = exchange(&request(ChildRequest::Reply { turns: turns.clone() }))?;
        turns.push(Turn::Reply(number));
        if calls.is_empty() {
            turns.push(Turn::User(exchange(&request(ChildRequest::Answer { text }))?));
            continue;
        }
        let mut results = Vec::new();
        for Call { id, name, arguments } in calls {
            let CallResult { text, is_error } = exchange(&request(ChildRequest::Call { name, arguments }))?;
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
