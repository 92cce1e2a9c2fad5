//! The Agents page: versions, conflicts and access, across two gateways.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{Office, file_of, manifest, orchestrator};
use crate::mcp::{Site, admin, namesake, on_each_store, rival};
use crate::support::Move::Say;
use crate::support::{Browser, Engine, Page, eventually};

on_each_store!(
    each_save_is_a_version_and_none_overwrites_another,
    access_is_the_admins_and_the_owners_to_set,
    a_store_of_version_2_opens_whole
);

const CLERK: &str = "/console/agents/clerk";

async fn save(browser: &Browser<'_>, version: &str, persona: &str, endpoint: &str) -> Page {
    let fields = [
        ("version", version),
        ("display_name", "Clerk"),
        ("persona_prompt", persona),
        ("max_tool_calls", "5"),
        ("tools.0.name", "rows"),
        ("tools.0.description", "Rows."),
        ("tools.0.endpoint", endpoint),
    ];
    browser.post(CLERK, &fields).await
}

async fn set_access(browser: &Browser<'_>, revision: &str, owner: &str, shares: &str) -> u16 {
    let fields = [("revision", revision), ("visibility", "private"), ("owner", owner), ("shares", shares)];
    browser.post(&format!("{CLERK}/access"), &fields).await.status
}

async fn each_save_is_a_version_and_none_overwrites_another(engine: Engine) {
    let office = Office::with(engine, json!({}), |config| config).await;
    let (twin, token) = (office.site.twin(), office.site.mint(&Value::Null));
    let (here, there) = (office.browser(&admin()).await, Browser::signed_in(&twin, &admin()).await);
    let persona_at = async |host| {
        office.model.will([Say("Done")]);
        orchestrator(host, &token).delegate().await.answer();
        office.model.heard()[0].body["messages"][0]["content"].as_str().unwrap().lines().next().unwrap().to_owned()
    };

    let personas = ["One", "Two", "Three", "Four"];
    let saves =
        [&here, &there].into_iter().cycle().zip(personas).map(|(who, persona)| save(who, "1", persona, "dataset.jobs"));
    let (won, lost): (Vec<_>, Vec<_>) =
        join_all(saves).await.into_iter().zip(personas).partition(|(page, _)| page.status == 303);
    assert_eq!(
        (won.len(), persona_at(&twin).await, persona_at(&office.site.host).await),
        (1, won[0].1.to_owned(), won[0].1.to_owned())
    );
    for (page, persona) in lost {
        page.assert_says(409, &format!(">{persona}</textarea>"));
    }
    save(&here, "2", "Kept", "dataset.nothing").await.assert_says(400, "there is no");
    save(&here, "2", " ", "dataset.jobs").await.assert_says(400, "must not be blank");

    // Neither a restart nor a file that is only laid out anew undoes an edit.
    office.write(&file_of("clerk"), format!("{:#}", manifest("clerk", json!({}))));
    let restarted = office.site.twin();
    assert_eq!(persona_at(&restarted).await, won[0].1);
    assert_eq!(there.post(&format!("{CLERK}/versions/1"), &[("version", "1")]).await.status, 409);
    assert_eq!(there.post(&format!("{CLERK}/versions/1"), &[("version", "2")]).await.status, 303);
    assert_eq!(persona_at(&office.site.host).await, "You keep the books.");
    here.get(&format!("{CLERK}/versions/2")).await.assert_says(200, "capabilities");

    office.write(&file_of("clerk"), manifest("clerk", json!({})).to_string().replace("You keep", "You cook"));
    for host in [&twin, &restarted, &office.site.host] {
        eventually("the file is the newest", async || persona_at(host).await == "You cook the books.").await;
    }
    here.get(CLERK).await.assert_says(200, "Version 4 of clerk");
}

async fn access_is_the_admins_and_the_owners_to_set(engine: Engine) {
    let office = Office::with(engine, json!({}), |config| config).await;
    let twin = office.site.twin();
    let (boss, owner, other) =
        (office.browser(&admin()).await, office.browser(&Value::Null).await, office.browser(&rival()).await);
    let [rival, nameless] =
        [rival(), json!({ "sub": null })].map(|claims| orchestrator(&twin, &office.site.mint(&claims)));
    assert_eq!(rival.roster().await, ["clerk"]);
    assert_eq!(
        [
            owner.get(CLERK).await.status,
            save(&owner, "1", "Mine", "dataset.jobs").await.status,
            set_access(&owner, "1", "u1", "").await
        ],
        [403; 3]
    );

    assert_eq!(set_access(&boss, "1", "", "").await, 303);
    assert!(rival.roster().await.is_empty() && nameless.roster().await.is_empty());
    assert_eq!(rival.delegate().await.json()["error"]["message"], "There is no agent 'clerk'.");
    for path in [CLERK, "/console/chat?agent=clerk", "/console/agents/clerk/versions/1"] {
        other.get(path).await.assert_says(404, "There is no agent");
    }
    assert!(!other.get("/console/agents").await.html.contains("clerk"));

    assert_eq!(
        [
            set_access(&boss, "1", "u2", "").await,
            set_access(&boss, "2", "u\0", "").await,
            set_access(&boss, "2", "u1", "").await
        ],
        [409, 400, 303]
    );
    // A bare `sub` is one of the owner's own tenant, and only an admin shares beyond it.
    assert_eq!(set_access(&owner, "3", "u2", "u9\r\n u2 \r\n").await, 303);
    assert!(rival.roster().await.is_empty());
    assert_eq!(orchestrator(&twin, &office.site.mint(&json!({ "sub": "u2" }))).roster().await, ["clerk"]);
    assert_eq!(set_access(&owner, "4", "u1", "u2 (org=2)").await, 403);
    assert_eq!(set_access(&boss, "4", "u1", "u2 (org=2)").await, 303);
    office.browser(&namesake()).await.get(CLERK).await.assert_says(404, "There is no agent");
    assert_eq!((rival.roster().await, other.get(CLERK).await.status), (vec!["clerk".to_owned()], 403));
    assert_eq!(save(&owner, "1", "Mine", "dataset.jobs").await.status, 303);
    assert!(!owner.get(CLERK).await.html.contains("dataset.wages"));
    save(&owner, "2", "Mine", "dataset.wages").await.assert_says(400, "there is no");
}

async fn a_store_of_version_2_opens_whole(engine: Engine) {
    let (directory, tool) = (
        tempfile::tempdir().unwrap(),
        json!({ "name": "sites", "description": "Sites.", "endpoint": "dataset.sites" }),
    );
    let filed = json!({ "name": "old", "display_name": "As filed", "persona_prompt": "Old.", "tools": [tool] });
    std::fs::write(directory.path().join(file_of("old")), filed.to_string()).unwrap();
    let agents = format!("[agents]\ndirectory = {:?}", directory.path());
    let site = Site::start_on(engine, &["ops/version-1.sql", "ops/version-2.sql"], |config| config + &agents).await;
    let owner = Browser::signed_in(&site.host, &rival()).await;
    for (path, words) in [
        ("agents/old", "<h1>As edited"),
        ("agents/old/access", ">u9 (tenant unknown)</textarea>"),
        ("agents/old/versions/1", "As filed"),
        ("ledger", "7 / 5"),
        ("ledger", "an old input"),
        ("ledger", "an old answer"),
    ] {
        owner.get(&format!("/console/{path}")).await.assert_says(200, words);
    }
    assert!(orchestrator(&site.host, &site.mint(&Value::Null)).roster().await.is_empty());
}
