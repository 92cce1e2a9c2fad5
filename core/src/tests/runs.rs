use std::time::Duration;

use super::fixture::{FIRST_PAGE, Fixture};
use crate::identity::Caller;
use crate::runs::{LedgerEntry, RunEvent, RunHandle, RunRequest};
use crate::{ErrorKind, Verdict};

impl Fixture {
    fn run(&self, caller: &Caller) -> RunHandle {
        let request = RunRequest {
            caller: caller.clone(),
            agent: None,
            task: "A private task".to_owned(),
            history: Vec::new(),
            can_ask: false,
        };
        self.host.runner.as_ref().unwrap().start(request)
    }

    /// Waits until the newest entry that the reader is shown has this verdict. A run in progress has an empty one.
    async fn entry_with(&self, reader: &Caller, verdict: &str) -> LedgerEntry {
        let wait = async {
            loop {
                let newest =
                    self.host.runner.as_ref().unwrap().ledger(reader, FIRST_PAGE).await.unwrap().into_iter().next();
                if let Some(entry) = newest.filter(|entry| entry.record.verdict == verdict) {
                    return entry;
                }
            }
        };
        tokio::time::timeout(Duration::from_secs(60), wait).await.unwrap()
    }
}

async fn refusal_of(mut run: RunHandle) -> ErrorKind {
    match run.next().await {
        RunEvent::Ended(Err(error)) => error.kind,
        event => panic!("{event:?}"),
    }
}

#[tokio::test]
async fn a_run_that_its_service_never_ends_is_given_up() {
    let fixture = Fixture::start();
    let person = fixture.sign_in("7", 1, "support").await;
    let mut run = fixture.run(&person);
    fixture.entry_with(&person, "").await;
    assert!(tokio::time::timeout(Duration::from_millis(200), run.next()).await.is_err());
    // The clock is paused only for the jump, since the store works on threads of its own.
    tokio::time::pause();
    tokio::time::advance(Duration::from_mins(61)).await;
    tokio::time::resume();
    assert_eq!(refusal_of(run).await, ErrorKind::NoAnswer(Verdict::Failed));
}

#[tokio::test]
async fn a_persons_runs_are_limited_until_one_is_dropped() {
    let fixture = Fixture::start();
    let (person, namesake) = (fixture.sign_in("7", 1, "support").await, fixture.sign_in("7", 2, "support").await);
    let first = fixture.run(&person);
    fixture.entry_with(&person, "").await;
    assert_eq!(refusal_of(fixture.run(&person)).await, ErrorKind::TooMany);
    let _of_another_tenant = fixture.run(&namesake);
    fixture.entry_with(&namesake, "").await;
    drop(first);
    fixture.entry_with(&person, "cancelled").await;
    let _second = fixture.run(&person);
    fixture.entry_with(&person, "").await;
}

#[tokio::test]
async fn an_admin_sees_anothers_run_but_not_its_text() {
    let fixture = Fixture::start();
    let (person, admin) = (fixture.sign_in("7", 1, "support").await, fixture.sign_in("1", 1, "admin").await);
    let _run = fixture.run(&person);
    assert_eq!(fixture.entry_with(&person, "").await.record.task, "A private task");
    assert_eq!(fixture.entry_with(&admin, "").await.record.task, "");
}
