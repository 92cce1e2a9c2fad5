//! The calls.

use std::collections::BTreeMap;
use std::time::Duration;

use cortex_host_client_core::{Bearer, Interruption, Origin, Reply, Request};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use crate::{Error, Firing, InvalidSetting, Settings, wire};

/// What every call is allowed beyond its wait.
const ANSWER_TIME: Duration = Duration::from_secs(30);

const MAX_WAIT: Duration = Duration::from_secs(24 * 3600);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A client for one agent's triggers. Clones share their connections.
#[derive(Clone, Debug)]
pub struct TriggerClient {
    origin: Option<Origin>,
    shared_secret: Option<Bearer>,
    own_secrets: BTreeMap<String, Bearer>,
    /// The routes, with the agent filled in.
    fire_route: String,
    read_route: String,
    answer_route: String,
}

impl TriggerClient {
    /// Checks the settings. With a blank URL the client can fire nothing.
    pub fn new(settings: Settings) -> Result<Self, InvalidSetting> {
        let invalid = |key| move |cause: String| InvalidSetting { key, cause };
        let url = Some(settings.url.trim()).filter(|url| !url.is_empty());
        let origin = url.map(Origin::new).transpose().map_err(invalid("url"))?;
        let agent =
            if origin.is_some() { segment("it", &settings.agent).map_err(invalid("agent"))? } else { String::new() };
        let route = |key, template: &str, needed: &[&str]| {
            let rest = ["{agent}", "{name}", "{id}", "{seconds}"]
                .iter()
                .fold(template.to_owned(), |rest, known| rest.replace(known, ""));
            if !template.starts_with('/')
                || rest.contains(['{', '}', '#'])
                || !needed.iter().all(|part| template.contains(part))
            {
                let cause =
                    format!("it must start with /, hold {}, and have no unknown {{placeholder}}", needed.join(" and "));
                return Err(invalid(key)(cause));
            }
            Ok(template.replace("{agent}", &agent))
        };
        let mut own_secrets = BTreeMap::new();
        for (name, secret) in &settings.secrets {
            let bearer =
                Bearer::new(secret.current()).map_err(|cause| invalid("secrets")(format!("{name}: {cause}")))?;
            own_secrets.extend(bearer.map(|bearer| (name.clone(), bearer)));
        }
        Ok(Self {
            origin,
            shared_secret: Bearer::new(settings.secret.current()).map_err(str::to_owned).map_err(invalid("secret"))?,
            own_secrets,
            fire_route: route("fire_route", &settings.fire_route, &["{name}"])?,
            read_route: route("read_route", &settings.read_route, &["{id}"])?,
            answer_route: route("answer_route", &settings.answer_route, &["{id}"])?,
        })
    }

    /// Whether there is a URL, and a secret for this trigger.
    pub fn can_fire(&self, name: &str) -> bool {
        self.credentials(name).is_ok()
    }

    /// Fires a trigger, and lets the engine hold its answer for up to `wait`, in whole seconds.
    ///
    /// It is sent once. After a timeout or a broken connection, a run may have started all the same.
    pub async fn fire(&self, name: &str, payload: &(impl Serialize + ?Sized), wait: Duration) -> Result<Firing, Error> {
        let payload = serde_json::to_string(payload);
        let payload = payload.map_err(|error| Error::InvalidArgument(format!("the payload is not JSON: {error}")))?;
        self.call(Call {
            operation: "fire trigger",
            route: &self.fire_route,
            name,
            id: None,
            json: Some(payload),
            wait,
        })
        .await
    }

    /// Reads a firing back.
    pub async fn read(&self, name: &str, id: &str) -> Result<Firing, Error> {
        let wait = Duration::ZERO;
        self.call(Call { operation: "read firing", route: &self.read_route, name, id: Some(id), json: None, wait })
            .await
    }

    /// Decides one call that a parked run waits on. The run then goes on under the same kind of `wait` as a fire.
    pub async fn answer(
        &self,
        name: &str,
        id: &str,
        tool_call_id: &str,
        approved: bool,
        wait: Duration,
    ) -> Result<Firing, Error> {
        let json = Some(wire::decision(tool_call_id, approved));
        self.call(Call { operation: "answer approval", route: &self.answer_route, name, id: Some(id), json, wait })
            .await
    }

    /// Reads a firing again and again, with growing pauses, until it ends or parks.
    ///
    /// No read starts after `timeout`, and the last one's result is returned: the firing may still be running. Until
    /// then, a timeout, a broken connection, a 429 or a 5xx is tried again.
    pub async fn poll(&self, name: &str, id: &str, timeout: Duration) -> Result<Firing, Error> {
        let (deadline, mut pause) = (Instant::now().checked_add(timeout), FIRST_PAUSE);
        loop {
            let outcome = self.read(name, id).await;
            let may_change = match &outcome {
                Ok(firing) => firing.is_running(),
                Err(Error::Timeout | Error::Connection(_)) => true,
                Err(error) => matches!(error.status(), Some(429 | 500..)),
            };
            let next = Instant::now() + pause;
            if !may_change || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return outcome;
            }
            sleep_until(deadline.map_or(next, |deadline| deadline.min(next))).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    fn credentials(&self, name: &str) -> Result<(&Origin, &Bearer), Error> {
        let bearer = self.own_secrets.get(name).or(self.shared_secret.as_ref());
        self.origin.as_ref().zip(bearer).ok_or_else(|| Error::NotConfigured(name.to_owned()))
    }

    async fn call(&self, call: Call<'_>) -> Result<Firing, Error> {
        let (origin, bearer) = self.credentials(call.name)?;
        if call.wait > MAX_WAIT {
            return Err(Error::InvalidArgument("the wait must be at most 24 hours".to_owned()));
        }
        let seconds = call.wait.as_secs() + u64::from(call.wait.subsec_nanos() > 0);
        let name = segment("the trigger's name", call.name).map_err(Error::InvalidArgument)?;
        let id = call.id.map(|id| segment("the firing's id", id)).transpose().map_err(Error::InvalidArgument)?;
        // Escaped text has no braces, so it cannot pass for another placeholder.
        let path = call.route.replace("{name}", &name).replace("{id}", &id.unwrap_or_default());
        let request = Request {
            operation: call.operation,
            path_and_query: path.replace("{seconds}", &seconds.to_string()),
            json: call.json,
            bearer,
            headers: Default::default(),
            timeout: Duration::from_secs(seconds) + ANSWER_TIME,
        };
        match origin.send(request).await {
            Ok(reply) => firing(reply, bearer),
            Err(Interruption::Timeout) => Err(Error::Timeout),
            Err(Interruption::Broken(cause)) => Err(Error::Connection(bearer.redact(&cause))),
        }
    }
}

struct Call<'a> {
    operation: &'static str,
    route: &'a str,
    name: &'a str,
    id: Option<&'a str>,
    json: Option<String>,
    wait: Duration,
}

fn firing(Reply { status, body }: Reply, bearer: &Bearer) -> Result<Firing, Error> {
    let parse =
        |body: &[u8]| serde_json::from_slice::<Firing>(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body));
    match (status, body) {
        (200..300 | 422, Ok(body)) => {
            parse(&body).map_err(|error| Error::Body(bearer.excerpt(format!("it is not a firing: {error}").as_bytes())))
        }
        (200..300 | 422, Err(Interruption::Timeout)) => Err(Error::Timeout),
        (200..300 | 422, Err(Interruption::Broken(cause))) => Err(Error::Body(cause)),
        (status, body) => {
            let body = body.unwrap_or_default();
            let dropped = parse(&body).ok().filter(|firing| status == 409 && firing.is_behind_an_approval());
            dropped.ok_or_else(|| Error::Status { status, excerpt: bearer.excerpt(&body) })
        }
    }
}

/// Escapes text for a route. No escape keeps a URL parser from resolving `.` and `..`, so those are refused.
fn segment(what: &str, text: &str) -> Result<String, String> {
    if matches!(text.trim(), "" | "." | "..") {
        return Err(format!("{what} must not be blank, \".\" or \"..\""));
    }
    Ok(utf8_percent_encode(text, ESCAPED).to_string())
}
