//! What the demo prints, and its sample calls. All of the text can be pasted into a POSIX shell.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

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

pub(super) struct Instructions {
    pub(super) dataset_key: String,
    pub(super) server_key: String,
    /// The tokens of a user of each tenant.
    pub(super) roaster: String,
    pub(super) teahouse: String,
}

impl Instructions {
    /// What the demo prints. It fits one screen.
    pub(super) fn welcome(&self, address: SocketAddr, about_model: &str, folder: &Path) -> String {
        let address = reachable(address);
        format!(
            "# The sample shop is at http://{address}. Ctrl-C stops it.\n\
             # Open the console: http://{address}/console\n\n\
             # Or paste this into another terminal, to ask for the best sellers:\n{}\n\n\
             # Or connect Claude Code:\n\
             #   claude mcp add --transport http cortex-shop http://{address}/mcp/p/shop/b/main\n\n\
             # {about_model}\n\
             # More calls are in calls.sh, beside cortex.toml in {}\n",
            post(address, "datasets/orderLines", &self.dataset_key, &self.roaster, BEST_SELLERS),
            folder.display(),
        )
    }

    /// The text of `calls.sh`.
    pub(super) fn all_calls(&self, address: SocketAddr) -> String {
        let address = reachable(address);
        let Self { dataset_key, server_key, roaster, teahouse } = self;
        let query = |dataset, token, body| post(address, &format!("datasets/{dataset}"), dataset_key, token, body);
        let calls = [
            ("The best sellers, asked by finance at the coffee roaster", query("orderLines", roaster, BEST_SELLERS)),
            (
                "The same question from support at the tea house gets other rows",
                query("orderLines", teahouse, BEST_SELLERS),
            ),
            ("The last three months at the roaster, on a Lisbon clock", query("orders", roaster, MONTHLY_ORDERS)),
            ("Only finance may read cost. For support there is no such column", query("products", teahouse, COSTS)),
            (
                "A tool, called as the roaster's user",
                post(address, "cortex/tools/findOrder", server_key, roaster, FIND_ORDER),
            ),
            ("The datasets, as an agent sees them", get(address, "datasets/", dataset_key)),
            ("The tools and variables", get(address, "cortex/", server_key)),
        ];
        calls.map(|(what, call)| format!("# {what}\n{call}\n\n")).concat()
    }
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    address
}

fn get(address: SocketAddr, path: &str, key: &str) -> String {
    let key = key.replace('\'', r"'\''");
    format!("curl -s -w '\\n' http://{address}/api/{path} \\\n  -H 'Authorization: Bearer {key}'")
}

fn post(address: SocketAddr, path: &str, key: &str, token: &str, body: &str) -> String {
    let start = get(address, path, key);
    format!("{start} \\\n  -H 'X-End-User-Token: {token}' \\\n  -H 'Content-Type: application/json' -d '{body}'")
}
