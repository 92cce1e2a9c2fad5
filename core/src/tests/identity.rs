use std::time::Duration;

use super::fixture::{FIRST_PAGE, Fixture, RESOURCE};
use crate::ErrorKind;
use crate::audit::LogPage;
use crate::identity::TokenLimit;
use crate::oauth::REGISTRATION_WINDOW;
use crate::toolbox::Approval;

const DAY: Duration = Duration::from_hours(24);

#[tokio::test]
async fn a_token_ends_with_the_sign_in_and_cannot_mint_another() {
    let fixture = Fixture::start();
    let (person, tokens) = (fixture.sign_in("7", 1, "support").await, &fixture.host.tokens);
    assert!(matches!(tokens.limit(&person).await.unwrap(), TokenLimit::SignInExpires(_)));
    let token = tokens.mint(&person, "mine", DAY).await.unwrap();
    let grant = tokens.list(&person).await.unwrap().remove(0);
    assert!(grant.expires_at - grant.created_at <= 600_000);
    let client = fixture.host.authenticator.bearer_caller(&token, RESOURCE).await.unwrap();
    assert_eq!(tokens.mint(&client, "more", DAY).await.unwrap_err().kind, ErrorKind::Forbidden);
}

#[tokio::test]
async fn only_an_admin_reads_anothers_audit_entries() {
    let fixture = Fixture::start();
    fixture.invoke(&fixture.sign_in("7", 1, "support").await, "look", "{}", Approval::Unavailable).await.unwrap();
    for (subject, org, role, count) in
        [("7", 1, "support", 1), ("7", 2, "support", 0), ("8", 1, "support", 0), ("9", 2, "admin", 1)]
    {
        let reader = fixture.sign_in(subject, org, role).await;
        let entries = fixture.host.audit.entries(&reader, LogPage { subject: Some("7"), ..FIRST_PAGE }).await.unwrap();
        assert_eq!(entries.len(), count, "{subject} of {org}");
    }
}

#[tokio::test]
async fn a_flood_of_registrations_is_refused_until_its_window_ends() {
    let fixture = Fixture::start();
    let register = async || fixture.host.oauth.register(br#"{"redirect_uris": ["https://app.example/cb"]}"#).await;
    // A blocking task keeps a paused clock from jumping ahead while the store's thread works.
    let (_hold_clock, held) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || held.recv());
    register().await.unwrap();
    tokio::time::pause();
    for _ in 1..50 {
        register().await.unwrap();
    }
    assert_eq!(register().await.err().unwrap().error.kind, ErrorKind::TooMany);
    tokio::time::advance(REGISTRATION_WINDOW).await;
    register().await.unwrap();
}
