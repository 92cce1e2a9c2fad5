//! Tests of the whole application, with stand-ins for the services behind it. They need no binary and no network.

mod agents;
mod fixture;
mod identity;
mod runs;
mod tool_services;
mod toolbox;
