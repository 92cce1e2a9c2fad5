use super::fixture::{FIRST_PAGE, Fixture, jwt};
use crate::identity::Caller;
use crate::toolbox::{Approval, Endpoint, Origin, Outcome, ToolCall};
use crate::{Error, ErrorKind};

const FIVE: &str = r#"{"cents":5}"#;

impl Fixture {
    pub(super) async fn invoke(
        &self,
        caller: &Caller,
        tool: &str,
        input: &str,
        approval: Approval<'_>,
    ) -> Result<Outcome, Error> {
        self.host
            .toolbox
            .invoke(caller, ToolCall::new(Endpoint::Tool(tool), input, Origin::Agent("test")), approval)
            .await
    }

    async fn ticket_to_pay(&self, caller: &Caller) -> String {
        match self.invoke(caller, "pay", FIVE, Approval::Request).await.unwrap() {
            Outcome::NeedsApproval(request) => request.ticket,
            done => panic!("{done:?}"),
        }
    }
}

#[tokio::test]
async fn a_rule_hides_a_tool_from_people_and_forbids_it_to_cortex() {
    let fixture = Fixture::start();
    let person = fixture.sign_in("7", 1, "support").await;
    let cortex = fixture.host.authenticator.server_caller(Some(&jwt("7", 1, "support"))).await;
    for (caller, tool, refusal) in [
        (&person, "look", None),
        (&person, "pay", Some(ErrorKind::NotFound)),
        (&person, "unruled", Some(ErrorKind::NotFound)),
        (&cortex, "pay", Some(ErrorKind::Forbidden)),
        (&cortex, "unruled", None),
    ] {
        let outcome = fixture.invoke(caller, tool, "{}", Approval::Upstream).await;
        assert_eq!(outcome.err().map(|error| error.kind), refusal, "{tool} by {:?}", caller.route);
    }
    assert_eq!(fixture.source.state().calls.len(), 2);
}

#[tokio::test]
async fn only_cortex_can_say_that_a_call_was_approved_upstream() {
    let fixture = Fixture::start();
    let person = fixture.sign_in("7", 1, "finance").await;
    assert_eq!(fixture.invoke(&person, "pay", FIVE, Approval::Upstream).await.unwrap_err().kind, ErrorKind::Forbidden);
    let cortex = fixture.host.authenticator.server_caller(Some(&jwt("7", 1, "finance"))).await;
    fixture.invoke(&cortex, "pay", FIVE, Approval::Upstream).await.unwrap();
    assert_eq!(fixture.source.state().calls, [FIVE]);
}

#[tokio::test]
async fn a_yes_counts_once_for_its_own_person_and_input() {
    let fixture = Fixture::start();
    let (person, other) = (fixture.sign_in("7", 1, "finance").await, fixture.sign_in("8", 1, "finance").await);
    let ticket = fixture.ticket_to_pay(&person).await;
    let yes = Approval::Answered { ticket: &ticket, is_yes: true };
    for (caller, input, runs) in
        [(&other, FIVE, false), (&person, r#"{"cents":500}"#, false), (&person, FIVE, true), (&person, FIVE, false)]
    {
        assert_eq!(
            matches!(fixture.invoke(caller, "pay", input, yes).await.unwrap(), Outcome::Done(_)),
            runs,
            "{input}"
        );
    }
    assert_eq!(fixture.source.state().calls, [FIVE]);
    let entries = fixture.host.audit.entries(&person, FIRST_PAGE).await.unwrap();
    let mut outcomes: Vec<_> = entries.iter().map(|(_, entry)| &*entry.outcome).collect();
    outcomes.sort_unstable();
    assert_eq!(outcomes, ["asked", "asked", "asked", "ok"]);
}

#[tokio::test]
async fn a_call_does_not_run_for_someone_who_signed_out_while_it_waited() {
    let fixture = Fixture::start();
    let person = fixture.sign_in("7", 1, "finance").await;
    let ticket = fixture.ticket_to_pay(&person).await;
    assert!(fixture.host.approvals.answer(&person, &ticket, true).await.unwrap());
    fixture.host.sessions.sign_out(&person).await.unwrap();
    let refusal = fixture.invoke(&person, "pay", FIVE, Approval::Await(&ticket)).await.unwrap_err();
    assert!(refusal.detail.contains("revoked") && fixture.source.state().calls.is_empty(), "{refusal}");
}
