//! A server that answers each request with the next of the bytes that it was given, however wrong they are.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub(super) enum Act {
    /// Sends this and closes the connection.
    Send(String),
    /// Sends this and then nothing more.
    Stall(String),
}

pub(super) fn reply(status: u16, body: impl ToString) -> Act {
    let body = body.to_string();
    Act::Send(format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len()))
}

#[derive(Clone, Debug, Default)]
pub(super) struct Seen {
    /// The method and the target.
    pub(super) line: String,
    headers: Vec<(String, String)>,
    pub(super) body: String,
}

impl Seen {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}

pub(super) struct StandIn {
    pub(super) url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl StandIn {
    pub(super) async fn start(acts: impl IntoIterator<Item = Act>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stand_in = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let (seen, mut acts) = (Arc::clone(&stand_in.seen), acts.into_iter().collect::<Vec<_>>().into_iter());
        tokio::spawn(async move {
            let mut stalled = Vec::new();
            while let Ok((stream, _)) = listener.accept().await {
                let mut stream = BufReader::new(stream);
                let request = read(&mut stream).await;
                seen.lock().unwrap().push(request);
                let Some(act) = acts.next() else { continue };
                let (Act::Send(bytes) | Act::Stall(bytes)) = &act;
                // The client hangs up on a reply that is too large.
                let _ = stream.write_all(bytes.as_bytes()).await;
                stalled.extend(matches!(act, Act::Stall(_)).then_some(stream));
            }
        });
        stand_in
    }

    pub(super) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

async fn read(stream: &mut BufReader<TcpStream>) -> Seen {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await.unwrap() > 0 {}
    let header = |line: &str| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let line = head.split(" HTTP/1.1").next().unwrap().to_owned();
    let mut seen = Seen { line, headers: head.lines().filter_map(header).collect(), body: String::new() };
    let length = seen.header("content-length").map_or(0, |length| length.parse().unwrap());
    stream.take(length).read_to_string(&mut seen.body).await.unwrap();
    seen
}
