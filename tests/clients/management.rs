//! The management client and its example, against a real tRPC server.

use cortex_host_management_client::{Error, Field, ManagementClient, Procedure, SaveSettings, Tagged};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::stand_in::{Act, StandIn, reply};
use crate::support::{Server, example, isolated, node, run};

const KEY: &str = "cortex_mgmt_test";

fn start() -> (Server, ManagementClient) {
    let server = Server::start(&mut node("trpc.mjs"));
    let client = ManagementClient::new(&format!("http://{}", server.address), KEY).unwrap();
    (server, client)
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
enum Auth {
    Jwks { url: String },
    Server { server: String },
}

#[tokio::test]
#[ignore = "needs Node.js and npm"]
async fn a_patch_changes_only_what_it_sets() {
    let (_server, client) = start();
    let agents = client.agents();
    let agent = agents.get("a1").await.unwrap();
    assert_eq!(agent.auth.unwrap().decode::<Auth>().unwrap(), Auth::Server { server: "shop".to_owned() });
    assert_eq!((agent.greeting["fr"].as_str(), &agent.other["name"]), ("Bonjour", &json!("support")));

    let mut patch = SaveSettings::new("a1");
    let jwks = Auth::Jwks { url: "https://idp.example/keys".to_owned() };
    patch.auth = Field::Set(Tagged::encode(&jwks).unwrap());
    agents.save_settings(&patch).await.unwrap();
    patch.auth = Field::Unset;
    patch.greeting = Field::Set([("en".to_owned(), "Hi & ça va?".to_owned())].into());
    agents.save_settings(&patch).await.unwrap();
    let agent = agents.get("a1").await.unwrap();
    assert_eq!(
        (agent.auth.unwrap().decode::<Auth>().unwrap(), json!(agent.greeting)),
        (jwks, json!({ "en": "Hi & ça va?" }))
    );

    (patch.auth, patch.greeting) = (Field::Null, Field::Unset);
    agents.save_settings(&patch).await.unwrap();
    let agent = agents.get("a1").await.unwrap();
    assert_eq!((agent.auth, agent.greeting.len()), (None, 1));
}

#[tokio::test]
#[ignore = "needs Node.js and npm"]
async fn any_other_procedure_can_be_declared_or_called_with_json() {
    #[derive(Debug, Deserialize, PartialEq)]
    struct Caller {
        language: Option<String>,
        zone: Option<String>,
    }
    const CALLER: Procedure<(), Caller> = Procedure::query("probe.caller");
    const TOUCH: Procedure<(), ()> = Procedure::mutation("probe.touch");

    let (_server, client) = start();
    let chosen = client.in_language("fr-CA").in_time_zone("America/Toronto").call(CALLER, &()).await.unwrap();
    assert_eq!(chosen, Caller { language: Some("fr-CA".to_owned()), zone: Some("America/Toronto".to_owned()) });
    assert_eq!(client.in_time_zone(" ").call(CALLER, &()).await.unwrap(), Caller { language: None, zone: None });
    client.call(TOUCH, &()).await.unwrap();
    let awkward = json!({ "text": "a+b &input=1#é%20\"🎁", "list": [1, null] });
    assert_eq!(client.query("probe.echo", &awkward).await.unwrap(), awkward);
    assert_eq!(client.mutation("probe.echo", &awkward).await.unwrap_err().status(), Some(405));
    assert!(matches!(client.call(Procedure::<_, u8>::query("probe.echo"), &"text").await, Err(Error::Body(_))));
}

#[tokio::test]
#[ignore = "needs Node.js and npm"]
async fn a_refusal_has_all_its_parts() {
    let (server, client) = start();
    let refusal = |outcome: Result<Value, Error>| match outcome {
        Err(Error::Refused(refusal)) => {
            json!([refusal.status, refusal.code, refusal.message, refusal.detail, refusal.sentence])
        }
        other => panic!("{other:?}"),
    };
    let mut patch = SaveSettings::new("locked");
    patch.auth = Field::Null;
    let detail = json!({ "error": "read_only", "fields": ["auth"] });
    let in_french = refusal(client.in_language("fr").agents().save_settings(&patch).await);
    assert_eq!(in_french, json!([403, "FORBIDDEN", "read_only", detail, "Cet agent est en lecture seule."]));
    assert_eq!(refusal(client.query("agents.get", &json!({ "id": 1 })).await)[1], "BAD_REQUEST");
    assert_eq!(refusal(client.query("agents.absent", &Value::Null).await)[0], 404);

    let url = format!("http://{}", server.address);
    let stranger = ManagementClient::new(&url, "stale-key").unwrap();
    assert_eq!(
        refusal(stranger.query("probe.caller", &Value::Null).await),
        json!([401, "UNAUTHORIZED", "unknown key Bearer [secret]", null, null])
    );

    let greeting = |id| {
        run(isolated(&example("greeting"))
            .args([id, "Hey"])
            .envs([("CORTEX_URL", url.as_str()), ("CORTEX_MANAGEMENT_KEY", KEY)]))
    };
    assert_eq!(greeting("a1").stdout, "{\"en\": \"Hey\", \"fr\": \"Bonjour\"}\n");
    assert_eq!(greeting("locked").stdout, "Cortex refused with FORBIDDEN (403): This agent is read-only.\n");
}

#[tokio::test]
async fn what_is_not_trpc_is_a_typed_error() {
    let redirect =
        Act::Send("HTTP/1.1 302 X\r\nlocation: /login\r\ncontent-length: 0\r\nconnection: close\r\n\r\n".to_owned());
    let proxy = StandIn::start([reply(502, "<html>"), redirect, reply(200, "<html>"), reply(200, "{}")]).await;
    let client = ManagementClient::new(&proxy.url, KEY).unwrap().with_base_path("rpc/");
    for status in [Some(502), Some(302), None, None] {
        assert_eq!(client.agents().get("a1").await.unwrap_err().status(), status);
    }
    assert_eq!(
        proxy.seen().iter().map(|seen| seen.line.as_str()).collect::<Vec<_>>(),
        ["GET /rpc/agents.get?input=%7B%22id%22%3A%22a1%22%7D"; 4]
    );
}

#[tokio::test]
async fn what_cannot_be_sent_is_not() {
    let server = StandIn::start([]).await;
    for (url, key) in [("", KEY), ("cortex.example", KEY), (&server.url, " "), (&server.url, "a\nb")] {
        assert!(matches!(ManagementClient::new(url, key), Err(Error::InvalidArgument(_))), "{url} {key}");
    }
    let client = ManagementClient::new(&server.url, KEY).unwrap();
    assert!(!format!("{client:?}").contains(KEY));
    for outcome in [
        client.query("a.b,c.d?batch=1", &Value::Null).await,
        client.query("..", &Value::Null).await,
        client.in_time_zone("UTC\r\nX: y").query("a.b", &Value::Null).await,
        client.call(Procedure::mutation("a.b"), &[Field::<u8>::Unset]).await,
    ] {
        assert!(matches!(outcome, Err(Error::InvalidArgument(_))), "{outcome:?}");
    }
    assert!(server.seen().is_empty());
}
