//! The datasets and the application's tools as a model is given them, be it an MCP client's or one of our agents'.

pub(crate) mod datasets;
pub(crate) mod definitions;
mod portable;
pub(crate) mod schema;
pub(crate) mod tools;
