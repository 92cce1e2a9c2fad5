//! Tries what an agent's process must not be able to do, before and after it enters the sandbox.
//!
//!     cargo run --example probe -- FILE PROGRAM HOST:PORT

use std::net::{SocketAddr, TcpStream};
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, file, program, address] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give a file to read, a program to run, and an address of yours to connect to".into());
    };
    let address: SocketAddr = address.parse()?;
    let attempt = |when| {
        let outcomes = [
            ("read", std::fs::read(file).is_ok()),
            ("write", std::fs::File::options().append(true).open(file).is_ok()),
            ("run", Command::new(program).status().is_ok()),
            ("connect", TcpStream::connect(address).is_ok()),
            ("listen", std::net::UdpSocket::bind((address.ip(), 0)).is_ok()),
        ];
        let possible: Vec<_> = outcomes.iter().filter(|(_, worked)| *worked).map(|(what, _)| what).collect();
        println!("{when} the sandbox it can: {possible:?}");
    };
    attempt("outside");
    cortex_host_agent_service::confine()?;
    attempt("inside");
    Ok(())
}
