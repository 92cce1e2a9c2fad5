//! gRPC's health and reflection services. They tell nothing of the data, so they need no key.

use std::time::Duration;

use cortex_host_proto::query::v1::query_service_server::SERVICE_NAME;
use tokio::sync::watch;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use super::Served;
use crate::shutdown::Stop;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Time for the gateways to hear that the worker is leaving, while it still takes their calls.
const NOTICE: Duration = Duration::from_millis(200);

/// The empty name stands for the whole server.
const NAMES: [&str; 2] = ["", SERVICE_NAME];

pub(super) fn standard_services() -> anyhow::Result<(Routes, HealthReporter)> {
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(cortex_host_proto::query::v1::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(health).add_service(reflection().build_v1()?).add_service(reflection().build_v1alpha()?);
    Ok((routes.prepare(), reporter))
}

/// Reports the worker as serving. The future that it gives keeps that true to the database, and is ready after `stop`.
pub(super) async fn report_until(
    stop: Stop,
    mut reporter: HealthReporter,
    current: watch::Receiver<Served>,
) -> impl Future<Output = ()> {
    let mut reported = ServingStatus::Serving;
    report(&reporter, reported).await;
    async move {
        let follow = async {
            loop {
                tokio::time::sleep(CHECK_INTERVAL).await;
                let service = current.borrow().service.clone();
                let ready = service.check_ready().await;
                let status = if ready.is_ok() { ServingStatus::Serving } else { ServingStatus::NotServing };
                if std::mem::replace(&mut reported, status) != status {
                    match ready {
                        Ok(()) => tracing::info!("the database answers again"),
                        Err(cause) => tracing::warn!(cause, "the database does not answer"),
                    }
                    report(&reporter, status).await;
                }
            }
        };
        tokio::select! {
            _ = follow => {}
            () = stop => {}
        }
        report(&reporter, ServingStatus::NotServing).await;
        tokio::time::sleep(NOTICE).await;
        // This ends the watchers' streams, which the drain would otherwise wait for.
        for name in NAMES {
            reporter.clear_service_status(name).await;
        }
    }
}

async fn report(reporter: &HealthReporter, status: ServingStatus) {
    for name in NAMES {
        reporter.set_service_status(name, status).await;
    }
}
