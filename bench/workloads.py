"""Each question as hand-written SQL and as a query for the host."""

from dataclasses import dataclass
from typing import Any

# Whoever wrote the window queries by hand would have to write the scope too.
SCOPE = "o_shippriority = 0"


@dataclass(frozen=True)
class Workload:
    name: str
    sql: str
    """`:key` is a random order's key."""
    query: dict[str, Any]
    """`"KEY"` is the same."""
    dataset: str = "orders"


def ascending(*columns: str) -> list[dict[str, str]]:
    return [{"col": column} for column in columns]


def top(name: str, count: int, column: str, key: str) -> Workload:
    return Workload(
        name,
        f"SELECT o_orderkey, {column}, o_totalprice FROM (SELECT o_orderkey, {column}, o_totalprice, "
        f"rank() OVER (PARTITION BY {column} ORDER BY o_totalprice DESC) AS place FROM orders WHERE {SCOPE}) ranked "
        f"WHERE place <= {count} ORDER BY o_orderkey LIMIT 500",
        {
            "select": ["oOrderkey", key, "oTotalprice"],
            "rank": {"partitionBy": [key], "sort": [{"col": "oTotalprice", "dir": "desc"}], "n": count},
            "sort": ascending("oOrderkey"),
        },
    )


W1 = Workload(
    "W1",
    "SELECT o_orderkey, o_orderdate, o_totalprice, c_name FROM orders JOIN customer ON c_custkey = o_custkey "
    "WHERE o_orderkey = :key",
    {
        "select": ["oOrderkey", "oOrderdate", "oTotalprice", "customer.cName"],
        "filter": {"col": "oOrderkey", "op": "eq", "value": "KEY"},
    },
)

W2 = Workload(
    "W2",
    "SELECT * FROM orders WHERE o_orderdate BETWEEN '1995-03-01' AND '1995-03-10' ORDER BY o_orderkey LIMIT 500",
    {
        "filter": {"col": "oOrderdate", "op": "between", "value": ["1995-03-01", "1995-03-10"]},
        "sort": ascending("oOrderkey"),
        "limit": 500,
    },
)

W3 = Workload(
    "W3",
    "SELECT date_trunc('month', o_orderdate::timestamp)::date AS month, sum(o_totalprice), count(o_totalprice) "
    "FROM orders JOIN customer ON c_custkey = o_custkey WHERE c_nationkey = 7 GROUP BY 1 ORDER BY 1",
    {
        "groupBy": [{"expr": {"fn": "dateTrunc", "unit": "month", "of": "oOrderdate"}, "as": "month"}],
        "aggregate": [
            {"fn": "sum", "col": "oTotalprice", "as": "total"},
            {"fn": "count", "col": "oTotalprice", "as": "orders"},
        ],
        "sort": ascending("month"),
    },
    "ownOrders",
)

SHARE = Workload(
    "share of the customer's total",
    "SELECT o_orderkey, o_totalprice, total, o_totalprice / total FROM (SELECT o_orderkey, o_totalprice, "
    f"sum(o_totalprice) OVER (PARTITION BY o_custkey) AS total FROM orders WHERE {SCOPE}) summed "
    "ORDER BY o_orderkey LIMIT 500",
    {
        "select": ["oOrderkey", "oTotalprice"],
        "window": [{"fn": "sum", "col": "oTotalprice", "partitionBy": ["oCustkey"], "as": "total"}],
        "compute": [{"expr": {"op": "/", "left": "oTotalprice", "right": "total"}, "as": "share"}],
        "sort": ascending("oOrderkey"),
    },
)

THROUGHPUT = [W1, W2, W3]
WINDOWS = [
    top("top 3 per customer", 3, "o_custkey", "oCustkey"),
    SHARE,
    top("top 10 per priority", 10, "o_orderpriority", "oOrderpriority"),
]
