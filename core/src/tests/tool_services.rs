use std::time::Duration;

use tokio::time::{Instant, advance};

use super::fixture::Source;
use crate::upstream::tools::ToolServices;
use crate::{Error, ErrorKind};

fn services(sources: &[&Source]) -> ToolServices {
    ToolServices::new(sources.iter().map(|source| Box::new((*source).clone()) as _).collect(), Vec::new())
}

async fn owner_of(services: &ToolServices, tool: &str) -> Result<Option<usize>, Error> {
    Ok(services.find_service(|_, manifest| manifest.tool(tool).is_some()).await?.map(|(index, _)| index))
}

#[tokio::test(start_paused = true)]
async fn a_manifest_is_fetched_at_a_bounded_rate() {
    let source = Source::offering(&["look"]);
    let services = services(&[&source]);
    for (milliseconds, tool, describes) in
        [(0, "look", 1), (999, "look", 1), (2, "look", 2), (99, "wrong", 2), (2, "wrong", 3)]
    {
        advance(Duration::from_millis(milliseconds)).await;
        owner_of(&services, tool).await.unwrap();
        assert_eq!(source.state().describes, describes, "{tool} after {milliseconds} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn a_frozen_service_holds_up_only_its_own_tools() {
    let (frozen, working) = (Source::offering(&["look"]), Source::offering(&["find"]));
    frozen.state().is_frozen = true;
    let services = services(&[&frozen, &working]);
    let start = Instant::now();
    assert_eq!(owner_of(&services, "find").await.unwrap(), Some(1));
    assert_eq!(start.elapsed(), Duration::ZERO);
    assert_eq!(owner_of(&services, "look").await.unwrap_err().kind, ErrorKind::Unavailable);

    frozen.state().is_frozen = false;
    advance(Duration::from_millis(101)).await;
    assert_eq!(
        (owner_of(&services, "look").await.unwrap(), owner_of(&services, "other").await.unwrap()),
        (Some(0), None)
    );
}
