//! A gateway, perhaps with a worker of its own, and an HTTP client for it.

use jsonwebtoken::{EncodingKey, Header};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};

use super::{Database, PATIENCE, Server, command};

pub(crate) const SECRET: &str = "test-jwt-secret";
pub(crate) const WORKER_KEY: &str = "test-worker-key";

pub(crate) const GATEWAY: &str = r#"
[gateway]
listen = "127.0.0.1:0"
dataset_key = "test-dataset-key"

[identity]
resolver = "jwt"
hs256_secret = "test-jwt-secret"
"#;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Topology {
    OneProcess,
    SeparateWorker,
}

pub(crate) struct Host {
    pub(crate) gateway: Server,
    pub(crate) worker: Option<Server>,
    client: Client,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) text: String,
}

pub(crate) fn default_claims() -> Value {
    json!({ "sub": "u1", "org": 1, "teams": [10, 20], "access": { "roles": ["staff"] } })
}

/// A token for the default user with `overrides` laid over their claims.
pub(crate) fn token(overrides: &Value) -> String {
    sign(&default_claims(), overrides)
}

pub(crate) fn sign(claims: &Value, overrides: &Value) -> String {
    let mut claims = claims.clone();
    claims["exp"] = (jsonwebtoken::get_current_timestamp() + 600).into();
    claims.as_object_mut().unwrap().extend(overrides.as_object().cloned().unwrap_or_default());
    jsonwebtoken::encode(&Header::default(), &claims, &EncodingKey::from_secret(SECRET.as_bytes()).unwrap()).unwrap()
}

impl Host {
    /// `datasets` is what [`Database::configured`] takes.
    pub(crate) fn start(database: &Database, datasets: &str, topology: Topology) -> Self {
        Self::start_with(database, datasets, topology, &[])
    }

    pub(crate) fn start_with(database: &Database, datasets: &str, topology: Topology, env: &[(&str, &str)]) -> Self {
        let launch = |arguments: &[&str], config: String| {
            let file = database.write(&format!("{}.toml", arguments[0]), &config);
            Server::start(command(arguments).args(["--config", &file]).envs(env.iter().copied()))
        };
        let Topology::SeparateWorker = topology else {
            return Self::at(launch(&["serve"], database.configured(datasets) + GATEWAY));
        };
        // Neither role is given the other's sections.
        let hop = format!("[query_service]\nkey = {WORKER_KEY:?}\n");
        let worker = launch(&["worker", "--listen", "127.0.0.1:0"], database.configured(datasets) + &hop);
        let gateway = launch(&["serve"], format!("{GATEWAY}{hop}endpoints = [\"http://{}\"]", worker.address));
        Self { worker: Some(worker), ..Self::at(gateway) }
    }

    /// A gateway on a whole configuration of the test's own.
    pub(crate) fn serving(database: &Database, config: &str) -> Self {
        Self::serving_with(database, config, &[])
    }

    pub(crate) fn serving_with(database: &Database, config: &str, env: &[(&str, &str)]) -> Self {
        let file = database.write("serve.toml", config);
        Self::at(Server::start(command(&["serve", "--config", &file]).envs(env.iter().copied())))
    }

    pub(crate) fn at(gateway: Server) -> Self {
        Self {
            gateway,
            worker: None,
            client: Client::builder().no_proxy().redirect(Policy::none()).timeout(PATIENCE).build().unwrap(),
        }
    }

    /// A request with no key and no token.
    pub(crate) fn bare(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.gateway.address))
    }

    /// A request for a dataset with the key, but with no token and no body.
    pub(crate) fn post(&self, dataset: &str) -> RequestBuilder {
        self.bare(Method::POST, &format!("/api/datasets/{dataset}")).bearer_auth("test-dataset-key")
    }

    /// A query as the default user.
    pub(crate) fn request(&self, dataset: &str, query: impl std::fmt::Display) -> RequestBuilder {
        self.post(dataset).header("X-End-User-Token", token(&Value::Null)).body(format!(r#"{{"query":{query}}}"#))
    }

    pub(crate) async fn query(&self, dataset: &str, query: impl std::fmt::Display) -> Reply {
        Reply::to(self.request(dataset, query)).await
    }

    pub(crate) async fn call(&self, dataset: &str, claims: &Value, body: &Value) -> Reply {
        Reply::to(self.post(dataset).header("X-End-User-Token", token(claims)).body(body.to_string())).await
    }

    /// The manifest's entry for one dataset.
    pub(crate) async fn describe(&self, dataset: &str) -> Value {
        let manifest = Reply::to(self.bare(Method::GET, "/api/datasets").bearer_auth("test-dataset-key")).await.json();
        manifest["datasets"].as_array().unwrap().iter().find(|entry| entry["name"] == dataset).unwrap().clone()
    }
}

impl Reply {
    pub(crate) async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        Self { status: response.status().as_u16(), text: response.text().await.unwrap() }
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    /// The rows of an answer, each as the list of its values.
    #[track_caller]
    pub(crate) fn rows(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        let values = |row: &Value| row.as_object().unwrap().values().cloned().collect::<Value>();
        self.json()["rows"].as_array().unwrap().iter().map(values).collect()
    }

    /// The values of an answer's first key.
    #[track_caller]
    pub(crate) fn column(&self) -> Value {
        self.rows().as_array().unwrap().iter().map(|row| row[0].clone()).collect()
    }

    #[track_caller]
    pub(crate) fn assert_refused(&self, status: u16, mentioning: &str) {
        let detail = self.json()["error"]["detail"].as_str().unwrap_or_default().to_owned();
        assert!(self.status == status && detail.contains(mentioning), "wanted {status} with {mentioning:?}: {self:?}");
    }
}
