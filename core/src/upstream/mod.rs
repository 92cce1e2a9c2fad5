//! Clients for the services behind the host. None of them decides who may do what.

mod agent_services;
pub(crate) mod fetch;
pub mod tools;
mod transport;
mod workers;

pub use self::agent_services::AgentServices;
pub(crate) use self::agent_services::RunStream;
pub use self::transport::ClientTls;
pub(crate) use self::transport::root_cause;
pub use self::workers::Workers;
