//! gRPC's health and reflection services. They tell nothing of the data, so they need no key.

use std::time::Duration;

use tokio::sync::watch;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use super::RunningService;
use crate::shutdown::Stop;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Time for the gateways to hear that the role is leaving, while it still takes their calls.
const NOTICE: Duration = Duration::from_millis(200);

pub(super) fn standard_services(descriptors: &'static [u8]) -> anyhow::Result<(Routes, HealthReporter)> {
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(descriptors)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(health).add_service(reflection().build_v1()?).add_service(reflection().build_v1alpha()?);
    Ok((routes.prepare(), reporter))
}

/// Reports the role as serving. The future that it gives keeps that true to the database, and is ready after `stop`.
pub(super) async fn report_until(
    stop: Stop,
    service: &'static str,
    mut reporter: HealthReporter,
    current: watch::Receiver<RunningService>,
) -> impl Future<Output = ()> {
    // The empty name stands for the whole server.
    let names = ["", service];
    let mut reported = ServingStatus::Serving;
    report(&reporter, names, reported).await;
    async move {
        let follow = async {
            loop {
                tokio::time::sleep(CHECK_INTERVAL).await;
                let Some(database) = current.borrow().service.database.clone() else { continue };
                let ready = database.check_ready().await;
                let status = if ready.is_ok() { ServingStatus::Serving } else { ServingStatus::NotServing };
                if std::mem::replace(&mut reported, status) != status {
                    match ready {
                        Ok(()) => tracing::info!("the database answers again"),
                        Err(cause) => tracing::warn!(cause, "the database does not answer"),
                    }
                    report(&reporter, names, status).await;
                }
            }
        };
        tokio::select! {
            _ = follow => {}
            () = stop => {}
        }
        report(&reporter, names, ServingStatus::NotServing).await;
        tokio::time::sleep(NOTICE).await;
        // This ends the watchers' streams, which the drain would otherwise wait for.
        for name in names {
            reporter.clear_service_status(name).await;
        }
    }
}

async fn report(reporter: &HealthReporter, names: [&str; 2], status: ServingStatus) {
    for name in names {
        reporter.set_service_status(name, status).await;
    }
}
