//! Declares what a service offers. Each declaration is checked at once, by the gateway's own rules.

use std::collections::HashMap;

use cortex_host_manifest as rules;
use cortex_host_proto::tool::v1::{self as wire, VariableType};
use futures_util::future::{BoxFuture, FutureExt};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Claims, Error, Run, SetupError, User};

pub(crate) type Handler<In, Out> = Box<dyn Fn(In) -> BoxFuture<'static, Result<Out, Error>> + Send + Sync>;

/// A tool's name, description and flags. Unless told otherwise it may change things, and needs no approval.
pub struct Tool(wire::Tool);

impl Tool {
    /// The description is what the model reads to choose the tool.
    pub fn new(name: &str, description: &str) -> Self {
        Self(wire::Tool { name: name.to_owned(), description: description.to_owned(), ..Default::default() })
    }

    /// The tool changes nothing.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self(wire::Tool { read_only: true, ..self.0 })
    }

    /// The end user approves each call first.
    #[must_use]
    pub fn requires_approval(self) -> Self {
        Self(wire::Tool { requires_approval: true, ..self.0 })
    }
}

/// Tools, variables and hooks, to be served over gRPC.
///
/// A handler's future is dropped when its call is cancelled or passes its deadline.
#[derive(Default)]
#[must_use]
pub struct ToolService {
    pub(crate) manifest: wire::DescribeResponse,
    pub(crate) keys: Vec<String>,
    /// The certificate and its key.
    pub(crate) tls: Option<(String, String)>,
    pub(crate) client_authority: Option<String>,
    /// From the input's JSON to the output's.
    pub(crate) tools: HashMap<String, Handler<(String, Run), String>>,
    pub(crate) variables: Vec<(String, Handler<Run, Value>)>,
    pub(crate) verify: Option<Handler<String, Option<User>>>,
    pub(crate) approval_requested: Option<Handler<Run, ()>>,
    pub(crate) resolve_user: Option<Handler<wire::ResolveUserRequest, Claims>>,
    pub(crate) resolve_subject: Option<Handler<User, Claims>>,
}

impl ToolService {
    /// A service that offers nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a key that the gateway may present. Add two during a rotation. With none, the service stays on loopback.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.keys.push(key.into());
        self
    }

    /// Serves over TLS, with this certificate chain and private key in PEM.
    pub fn tls(self, certificate: impl Into<String>, key: impl Into<String>) -> Self {
        Self { tls: Some((certificate.into(), key.into())), ..self }
    }

    /// Admits only callers with a certificate from this authority, in PEM. It needs [`Self::tls`], and does for a key.
    pub fn client_authority(self, authority: impl Into<String>) -> Self {
        Self { client_authority: Some(authority.into()), ..self }
    }

    /// Adds a tool. Its schemas come from `In` and `Out`, and their descriptions from the doc comments.
    pub fn tool<In, Out, Answer>(
        mut self,
        Tool(mut tool): Tool,
        handler: impl Fn(In, Run) -> Answer + Send + Sync + 'static,
    ) -> Result<Self, SetupError>
    where
        In: DeserializeOwned + JsonSchema,
        Out: Serialize + JsonSchema,
        Answer: Future<Output = Result<Out, Error>> + Send + 'static,
    {
        let settings = SchemaSettings::draft2020_12();
        tool.input_schema_json = settings.clone().into_generator().into_root_schema_for::<In>().to_value().to_string();
        tool.output_schema_json =
            settings.for_serialize().into_generator().into_root_schema_for::<Out>().to_value().to_string();
        let faults = rules::tool_faults(&tool, &[]);
        let call = move |(input, run): (String, Run)| {
            let input = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&input));
            let answer = input.map(|input| handler(input, run));
            async move {
                let answer = answer.map_err(|error| Error::invalid_request(format!("input: {error}")))?;
                Ok(serde_json::to_string(&answer.await?)?)
            }
            .boxed()
        };
        self.tools.insert(tool.name.clone(), Box::new(call));
        self.manifest.tools.push(tool);
        self.checked(faults)
    }

    /// Adds a variable for agents' prompts. Its type is the example's: a string, a number or a boolean.
    pub fn variable<T, Answer>(
        mut self,
        name: &str,
        description: &str,
        example: T,
        resolve: impl Fn(Run) -> Answer + Send + Sync + 'static,
    ) -> Result<Self, SetupError>
    where
        T: Into<Value>,
        Answer: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let example = example.into();
        let ty = match example {
            Value::String(_) => VariableType::String,
            Value::Number(_) => VariableType::Number,
            Value::Bool(_) => VariableType::Boolean,
            _ => VariableType::Unspecified,
        };
        let (name, description) = (name.to_owned(), description.to_owned());
        let variable =
            wire::Variable { name: name.clone(), description, r#type: ty.into(), example_json: example.to_string() };
        let faults = rules::variable_faults(&variable, &[]);
        self.variables.push((name, Box::new(move |run| resolve(run).map(|value| value.map(Into::into)).boxed())));
        self.manifest.variables.push(variable);
        self.checked(faults)
    }

    /// Says whose token it is, or `None` for one that is not valid. This serves Cortex's `/verify`.
    pub fn verify<Answer>(mut self, verify: impl Fn(String) -> Answer + Send + Sync + 'static) -> Self
    where
        Answer: Future<Output = Result<Option<User>, Error>> + Send + 'static,
    {
        self.manifest.verifies_tokens = true;
        self.verify = Some(Box::new(move |token| verify(token).boxed()));
        self
    }

    /// Is told when a call waits for a person's approval. The event is the run's `context`.
    pub fn on_approval_requested<Answer>(mut self, notify: impl Fn(Run) -> Answer + Send + Sync + 'static) -> Self
    where
        Answer: Future<Output = Result<(), Error>> + Send + 'static,
    {
        self.manifest.receives_approval_requests = true;
        self.approval_requested = Some(Box::new(move |run| notify(run).boxed()));
        self
    }

    /// Turns a token into claims, for a gateway with `resolver = "tool_service"`.
    ///
    /// The second argument is the dataset asked for, or `None` when the claims are for a [`Run`].
    pub fn resolve_user<Answer>(
        mut self,
        resolve: impl Fn(String, Option<String>) -> Answer + Send + Sync + 'static,
    ) -> Self
    where
        Answer: Future<Output = Result<Claims, Error>> + Send + 'static,
    {
        self.manifest.resolves_users = true;
        let call = move |request: wire::ResolveUserRequest| {
            resolve(request.token, Some(request.dataset).filter(|dataset| !dataset.is_empty())).boxed()
        };
        self.resolve_user = Some(Box::new(call));
        self
    }

    /// Gives the claims that the user with this `sub` has now, for MCP and the console.
    pub fn resolve_subject<Answer>(self, resolve: impl Fn(String) -> Answer + Send + Sync + 'static) -> Self
    where
        Answer: Future<Output = Result<Claims, Error>> + Send + 'static,
    {
        self.resolve_person(move |user| resolve(user.id))
    }

    /// Resolves a subject where two tenants may share a `sub`. It is also given the claims that the user signed in with.
    pub fn resolve_person<Answer>(mut self, resolve: impl Fn(User) -> Answer + Send + Sync + 'static) -> Self
    where
        Answer: Future<Output = Result<Claims, Error>> + Send + 'static,
    {
        self.manifest.resolves_subjects = true;
        self.resolve_subject = Some(Box::new(move |user| resolve(user).boxed()));
        self
    }

    fn checked(self, mut faults: Vec<String>) -> Result<Self, SetupError> {
        faults.extend(rules::conflicts(&[&self.manifest]));
        if faults.is_empty() { Ok(self) } else { Err(SetupError(faults.join("; "))) }
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Deserialize, JsonSchema)]
    #[serde(rename_all = "camelCase")]
    struct Titled {
        /// Shown to the approver
        approval_title: String,
    }

    fn titled(service: ToolService, tool: Tool) -> Result<ToolService, SetupError> {
        service.tool(tool, async |input: Titled, _| Ok(input.approval_title))
    }

    #[test]
    fn schemas_come_from_types_and_doc_comments() {
        let service = titled(ToolService::new(), Tool::new("a", "")).unwrap();
        let schema: Value = serde_json::from_str(&service.manifest.tools[0].input_schema_json).unwrap();
        assert_eq!(
            schema["properties"],
            json!({ "approvalTitle": { "type": "string", "description": "Shown to the approver" } })
        );
        assert_eq!(schema["required"], json!(["approvalTitle"]));
    }

    #[test]
    fn a_bad_declaration_fails_as_it_is_made() {
        let new = ToolService::new;
        let many =
            (0..101).try_fold(new(), |service, number| service.variable(&format!("v{number}"), "", 1, async |_| Ok(1)));
        for (declared, mentioning) in [
            (titled(new(), Tool::new("find-order", "")), "a name is a letter"),
            (titled(new(), Tool::new("query_dataset", "")), "reserved"),
            (titled(new(), Tool::new("a", &"é".repeat(1025))), "more than 1024 characters"),
            (titled(new(), Tool::new("a", "").requires_approval()), "its own approvalTitle"),
            (titled(titled(new(), Tool::new("a", "")).unwrap(), Tool::new("a", "")), "declared twice"),
            (new().tool(Tool::new("a", ""), async |text: String, _| Ok(text)), "not an object's"),
            (new().variable("a", &"x".repeat(201), true, async |_| Ok(true)), "more than 200 characters"),
            (new().variable("a", "", vec![1], async |_| Ok(vec![1])), "needs a type"),
            (many, "101 variables"),
        ] {
            let refusal = declared.err().unwrap().to_string();
            assert!(refusal.contains(mentioning), "{refusal}");
        }
    }
}
