//! The calls that the demo prints. All of the text can be pasted into a POSIX shell.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

const BEST_SELLERS: &str = r#"{"query": {
    "groupBy": ["product.name"],
    "aggregate": [{"fn": "sum", "col": "amount", "as": "revenue"}],
    "sort": [{"col": "revenue", "dir": "desc"}], "limit": 3}}"#;

const MONTHLY_ORDERS: &str = r#"{"context": {"timeZone": "Europe/Lisbon"}, "query": {
    "filter": {"col": "status", "op": "ne", "value": "cancelled"},
    "groupBy": [{"expr": {"fn": "dateTrunc", "unit": "month", "of": "placedAt"}, "as": "month"}],
    "aggregate": [{"fn": "count", "as": "orders"}, {"fn": "sum", "col": "total", "as": "revenue"}],
    "sort": [{"col": "month", "dir": "desc"}], "limit": 3}}"#;

const COSTS: &str = r#"{"query": {"select": ["name", "cost"], "limit": 2}}"#;

const FIND_ORDER: &str = r#"{"input": {"number": "SO-1042"},
    "context": {"agent": "support", "thread": "t1", "user": {"id": "roaster-finance"}}}"#;

pub(super) struct Tour {
    pub(super) dataset_key: String,
    pub(super) server_key: String,
    /// The tokens of a user of each tenant.
    pub(super) roaster: String,
    pub(super) teahouse: String,
    pub(super) config: PathBuf,
}

impl Tour {
    pub(super) fn text(&self, mut address: SocketAddr) -> String {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let get = |path: &str, key: &str| {
            format!(
                "curl -s -w '\\n' http://{address}/api/{path} \\\n  -H 'Authorization: Bearer {}'",
                key.replace('\'', r"'\''")
            )
        };
        let post = |path, key, token: &str, body: &str| {
            format!(
                "{} \\\n  -H 'X-End-User-Token: {token}' \\\n  -H 'Content-Type: application/json' -d '{body}'",
                get(path, key)
            )
        };
        let Self { dataset_key, server_key, roaster, teahouse, config } = self;
        let calls = [
            (
                "The best sellers, asked by finance at the coffee roaster",
                post("datasets/orderLines", dataset_key, roaster, BEST_SELLERS),
            ),
            (
                "The same question from support at the tea house gets other rows",
                post("datasets/orderLines", dataset_key, teahouse, BEST_SELLERS),
            ),
            (
                "The last three months at the roaster, on a Lisbon clock",
                post("datasets/orders", dataset_key, roaster, MONTHLY_ORDERS),
            ),
            (
                "Only finance may read cost. For support there is no such column",
                post("datasets/products", dataset_key, teahouse, COSTS),
            ),
            ("A tool, called as the roaster's user", post("cortex/tools/findOrder", server_key, roaster, FIND_ORDER)),
            ("The datasets, as an agent sees them", get("datasets/", dataset_key)),
            ("The tools and variables", get("cortex/", server_key)),
        ];
        format!(
            "# The sample shop is at http://{address}. Paste these into another terminal. Ctrl-C stops it.\n\n{}\
             # The console is at http://{address}/console. To connect Claude Code, and sign in as a sample user:\n\
             #   claude mcp add --transport http cortex-shop http://{address}/mcp/p/shop/b/main\n\n\
             # It has an agent, at http://{address}/console/chat and http://{address}/mcp/p/shop/orchestrator.\n\
             # To give it a model, add lines like these to the configuration, which is read again when it changes:\n\
             #   [model]\n\
             #   provider = \"openai\"                      # or \"anthropic\", \"bedrock\"\n\
             #   base_url = \"http://127.0.0.1:8081/v1\"    # llama.cpp, Ollama, vLLM; or api_key = \"...\"\n\
             #   default = \"the model's id\"\n\n\
             # The configuration behind all this is {}\n",
            calls.map(|(what, call)| format!("# {what}\n{call}\n\n")).concat(),
            config.display(),
        )
    }
}
