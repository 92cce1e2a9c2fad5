//! An MCP client that writes each message by hand.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{Host, Page, Reply};

pub(crate) struct Mcp<'h> {
    pub(crate) host: &'h Host,
    pub(crate) path: &'h str,
    pub(crate) token: String,
}

impl Host {
    pub(crate) fn mcp(&self, token: &str) -> Mcp<'_> {
        Mcp { host: self, path: "/mcp", token: token.to_owned() }
    }
}

impl Mcp<'_> {
    pub(crate) fn post(&self, message: impl ToString) -> RequestBuilder {
        (self.host.bare(Method::POST, self.path).bearer_auth(&self.token).body(message.to_string()))
            .header("Accept", "application/json, text/event-stream")
            .header("Content-Type", "application/json")
    }

    /// A request of a revision that has the handshake.
    pub(crate) fn request(&self, method: &str, params: impl std::fmt::Display) -> RequestBuilder {
        self.post(format!(r#"{{"jsonrpc": "2.0", "id": 1, "method": "{method}", "params": {params}}}"#))
    }

    /// A request of revision 2026-07-28.
    pub(crate) fn modern(&self, method: &str, mut params: Value, capabilities: Value) -> RequestBuilder {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": capabilities,
        });
        let request = self.request(method, &params).header("MCP-Protocol-Version", "2026-07-28");
        params["name"]
            .as_str()
            .into_iter()
            .fold(request.header("Mcp-Method", method), |to, name| to.header("Mcp-Name", name))
    }

    pub(crate) fn calling(&self, tool: &str, arguments: impl std::fmt::Display) -> RequestBuilder {
        self.request("tools/call", format!(r#"{{"name": "{tool}", "arguments": {arguments}}}"#))
    }

    pub(crate) async fn call(&self, tool: &str, arguments: impl std::fmt::Display) -> Reply {
        Reply::to(self.calling(tool, arguments)).await
    }

    pub(crate) async fn query(&self, dataset: &str, query: impl std::fmt::Display) -> Reply {
        self.call("query_dataset", format!(r#"{{"dataset": "{dataset}", "query": {query}}}"#)).await
    }

    pub(crate) fn initialize(&self, version: &str, capabilities: Value) -> RequestBuilder {
        let client = json!({ "name": "t", "version": "1" });
        self.request(
            "initialize",
            json!({ "protocolVersion": version, "capabilities": capabilities, "clientInfo": client }),
        )
    }

    /// The id of a new session of revision 2025-06-18.
    pub(crate) async fn session(&self, capabilities: Value) -> String {
        Page::of(self.initialize("2025-06-18", capabilities)).await.header("mcp-session-id").to_owned()
    }

    pub(crate) async fn tools(&self) -> Vec<Value> {
        Reply::to(self.request("tools/list", "{}")).await.result()["tools"].as_array().unwrap().clone()
    }

    pub(crate) async fn status(&self) -> u16 {
        Reply::to(self.request("ping", "{}")).await.status
    }
}

impl Reply {
    #[track_caller]
    pub(crate) fn result(&self) -> Value {
        assert!(self.status == 200 && self.json()["result"].is_object(), "{self:?}");
        self.json()["result"].take()
    }

    /// What a tool answered, which must be the same in both of its forms.
    #[track_caller]
    pub(crate) fn output(&self) -> Value {
        let result = self.result();
        assert_eq!(result["isError"], false, "{result}");
        let output: Value = serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
        assert_eq!(result.get("structuredContent"), Some(&output).filter(|output| output.is_object()));
        output
    }

    #[track_caller]
    pub(crate) fn tool_error(&self) -> String {
        let result = self.result();
        assert_eq!(result["isError"], true, "{result}");
        result["content"][0]["text"].as_str().unwrap().to_owned()
    }
}
