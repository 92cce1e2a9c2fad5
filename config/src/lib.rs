//! Reads `cortex.toml` one section at a time and gathers every problem with its place.
//!
//! Each part of the host declares its own settings and asks a [`Document`] for them, so a role never reads, or needs
//! the secrets of, a section that is not its own.

pub mod claims;
mod database_url;
mod document;
mod files;
pub mod hints;
mod problems;
mod substitute;
mod values;
#[cfg(target_os = "linux")]
mod writers;

pub use database_url::UrlParameters;
pub use document::{Document, Report};
pub use files::{Contents, Files};
pub use problems::{Location, Problems};
pub use values::{Interval, Keys, OneOrMany};
