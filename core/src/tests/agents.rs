use super::fixture::Fixture;
use crate::agents::{AccessChange, AgentEditor};
use crate::identity::Caller;
use crate::{Error, ErrorKind};

impl Fixture {
    async fn edit<'f>(&'f self, caller: &'f Caller) -> Result<AgentEditor<'f>, Error> {
        AgentEditor::open(self.host.runner.as_ref().unwrap().agents(), caller, "clerk").await
    }

    async fn make_private(&self, caller: &Caller, owner: &str, shares: &[&str]) -> Result<(), Error> {
        let editor = self.edit(caller).await?;
        let revision = editor.agent().access.revision;
        editor.set_access(AccessChange { revision, owner, is_private: true, shares: shares.to_vec() }).await
    }
}

#[tokio::test]
async fn an_owner_edits_and_shares_only_within_their_tenant() {
    let fixture = Fixture::start();
    let (admin, owner) = (fixture.sign_in("1", 1, "admin").await, fixture.sign_in("7", 1, "support").await);
    assert_eq!(fixture.make_private(&owner, "7", &[]).await.unwrap_err().kind, ErrorKind::Forbidden);
    fixture.make_private(&admin, "7", &[]).await.unwrap();
    assert_eq!(fixture.make_private(&owner, "7", &["8 (org=2)"]).await.unwrap_err().kind, ErrorKind::Forbidden);
    fixture.make_private(&owner, "8", &["8"]).await.unwrap();
    for (subject, org, refusal) in
        [("7", 1, None), ("7", 2, Some(ErrorKind::NotFound)), ("8", 1, Some(ErrorKind::Forbidden))]
    {
        let caller = fixture.sign_in(subject, org, "support").await;
        assert_eq!(fixture.edit(&caller).await.err().map(|error| error.kind), refusal, "{subject} of {org}");
    }
}

#[tokio::test]
async fn a_save_neither_adds_a_hidden_tool_nor_overwrites_another() {
    let fixture = Fixture::start();
    let admin = fixture.sign_in("1", 1, "admin").await;
    let editor = fixture.edit(&admin).await.unwrap();
    let mut manifest = editor.agent().manifest.clone();
    editor.save(1, manifest.clone()).await.unwrap();
    assert_eq!(editor.save(1, manifest.clone()).await.unwrap_err().kind, ErrorKind::Conflict);
    "tool.pay".clone_into(&mut manifest.tools[0].endpoint);
    assert!(editor.save(2, manifest).await.unwrap_err().detail.contains("there is no 'tool.pay'"));
}
