//! A worker as any gRPC client meets it, and as a gateway does.

use cortex_host_proto::query::v1::query_service_client::QueryServiceClient;
use cortex_host_proto::query::v1::{self as wire, filter, literal, operand};
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use reqwest::Method;
use tonic::transport::Channel;
use tonic::{Code, Request, Status};

use crate::support::{Database, Engine, GATEWAY, Host, Reply, Topology, WORKER_KEY, default_claims, fixture};

async fn start() -> (Database, Host, String) {
    let database = Database::of_fixtures(Engine::Sqlite).await;
    let host = Host::start(&database, &fixture("cortex.toml"), Topology::SeparateWorker);
    let url = format!("http://{}", host.worker.as_ref().unwrap().address);
    (database, host, url)
}

fn request(filter: wire::Filter) -> wire::RunQueryRequest {
    let select = vec![wire::Item { expr: Some(reference("id")), alias: None }];
    let query = Some(wire::Query { select, filter: vec![filter], ..Default::default() });
    wire::RunQueryRequest {
        dataset: "jobs".to_owned(),
        query,
        claims_json: default_claims().to_string(),
        ..Default::default()
    }
}

async fn run(url: &str, key: &str, message: wire::RunQueryRequest) -> Result<wire::RunQueryResponse, Status> {
    let channel = Channel::from_shared(url.to_owned()).unwrap().connect().await.unwrap();
    let mut request = Request::new(message);
    request.metadata_mut().insert("authorization", format!("Bearer {key}").parse().unwrap());
    QueryServiceClient::new(channel).run_query(request).await.map(tonic::Response::into_inner)
}

fn reference(name: &str) -> wire::Operand {
    wire::Operand { kind: Some(operand::Kind::Reference(name.to_owned())) }
}

fn id_in(count: usize) -> wire::Filter {
    let values = vec![wire::Literal { kind: Some(literal::Kind::Integer(1)) }; count];
    let condition =
        wire::Condition { col: Some(reference("id")), op: wire::Comparator::In.into(), values, other: None };
    wire::Filter { kind: Some(filter::Kind::Condition(condition)) }
}

fn all(filters: Vec<wire::Filter>) -> wire::Filter {
    wire::Filter { kind: Some(filter::Kind::All(wire::FilterList { filters })) }
}

fn nots(times: usize) -> wire::Filter {
    (0..times).fold(id_in(1), |inner, _| wire::Filter { kind: Some(filter::Kind::Not(Box::new(inner))) })
}

#[tokio::test]
async fn it_answers_only_a_caller_with_its_key() {
    let (database, _host, url) = start().await;
    assert_eq!(run(&url, WORKER_KEY, request(id_in(1))).await.unwrap().rows_json, r#"[{"id":1}]"#);
    for wrong in ["", "test-worker", "test-dataset-key"] {
        assert_eq!(run(&url, wrong, request(id_in(1))).await.unwrap_err().code(), Code::Unauthenticated);
    }

    let stranger =
        Host::serving(&database, &format!("{GATEWAY}[query_service]\nendpoints = [{url:?}]\nkey = \"stale\""));
    stranger.query("jobs", "{}").await.assert_refused(500, "Something went wrong");
    assert_eq!(Reply::to(stranger.bare(Method::GET, "/readyz")).await.status, 503);
}

#[tokio::test]
async fn with_no_key_it_stays_on_loopback() {
    let database = Database::of_fixtures(Engine::Sqlite).await;
    let refused = database.run(&database.configured(&fixture("cortex.toml")), &["worker", "--listen", "0.0.0.0:0"]);
    assert!(refused.code == Some(1) && refused.stderr.contains("query_service.key: a worker believes"), "{refused:?}");
}

#[tokio::test]
async fn a_gateway_without_its_worker_is_alive_but_not_ready() {
    let (_database, mut host, _) = start().await;
    assert_eq!(host.query("bays", "{}").await.status, 200);
    host.worker = None;
    let response = host.request("bays", "{}").send().await.unwrap();
    assert_eq!((response.status().as_u16(), response.headers()["retry-after"].as_bytes()), (503, &b"1"[..]));
    assert_eq!(Reply::to(host.bare(Method::GET, "/healthz")).await.status, 200);
    assert_eq!(Reply::to(host.bare(Method::GET, "/readyz")).await.status, 503);
}

#[tokio::test]
async fn it_refuses_what_no_gateway_would_send() {
    let (_database, _host, url) = start().await;
    let condition = |condition| request(wire::Filter { kind: Some(filter::Kind::Condition(condition)) });
    let id_equals =
        |kind| wire::Condition { col: Some(reference("id")), op: 1, values: vec![wire::Literal { kind }], other: None };
    for (message, code, mentioning) in [
        (request(nots(32)), Code::InvalidArgument, "more than 32 levels"),
        (request(all(vec![id_in(1000); 51])), Code::InvalidArgument, "more than 50000 nodes"),
        (request(all(vec![id_in(1000); 300])), Code::OutOfRange, "too large"),
        (request(id_in(1001)), Code::InvalidArgument, "1 to 1000"),
        (request(wire::Filter::default()), Code::InvalidArgument, "query.filter[0]: The filter is empty"),
        (condition(wire::Condition::default()), Code::InvalidArgument, "query.filter[0].col: The operand is missing"),
        (condition(wire::Condition { op: 99, ..id_equals(None) }), Code::InvalidArgument, "operator is missing"),
        (condition(id_equals(None)), Code::InvalidArgument, "isNull"),
        (condition(id_equals(Some(literal::Kind::Decimal("NaN".to_owned())))), Code::InvalidArgument, "out of range"),
        (
            wire::RunQueryRequest { claims_json: "[".repeat(9000), ..request(id_in(1)) },
            Code::PermissionDenied,
            "not a JSON object",
        ),
        (wire::RunQueryRequest { claims_json: String::new(), ..request(id_in(1)) }, Code::PermissionDenied, "lacks"),
    ] {
        let refusal = run(&url, WORKER_KEY, message).await.unwrap_err();
        assert!(refusal.code() == code && refusal.message().contains(mentioning), "wanted {mentioning}: {refusal}");
    }
    assert_eq!(run(&url, WORKER_KEY, request(nots(30))).await.unwrap().row_count, 1);
}

#[tokio::test]
async fn it_survives_bytes_that_do_not_decode() {
    let (_database, _host, url) = start().await;
    // Wrapped by hand, since encoding 5000 levels would overflow the test's own stack.
    let wrap = |inner: Vec<u8>, field| {
        let mut outer = Vec::new();
        encode_key(field, WireType::LengthDelimited, &mut outer);
        encode_varint(inner.len() as u64, &mut outer);
        [outer, inner].concat()
    };
    let deep = [4; 5000].into_iter().chain([2, 2]).fold(id_in(1).encode_to_vec(), wrap);
    let client = reqwest::Client::builder().no_proxy().http2_prior_knowledge().build().unwrap();
    for (message, mentioning) in [(deep, "recursion%20limit"), (vec![0xff; 100], "decode")] {
        let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
        let call = client.post(format!("{url}/cortex.query.v1.QueryService/RunQuery")).bearer_auth(WORKER_KEY);
        let response = call.header("content-type", "application/grpc").body(frame).send().await.unwrap();
        let header = |name: &str| response.headers()[name].to_str().unwrap();
        assert!(header("grpc-status") == "13" && header("grpc-message").contains(mentioning), "{response:?}");
    }
    assert_eq!(run(&url, WORKER_KEY, request(id_in(1))).await.unwrap().row_count, 1);
}
