//! The gRPC contracts of cortex-host. The `.proto` files beside this crate are the source of truth.

/// Runs of agents.
pub mod agent {
    /// `cortex.agent.v1`.
    #[allow(missing_docs, clippy::all, reason = "generated code")]
    pub mod v1 {
        include!(concat!(env!("OUT_DIR"), "/cortex.agent.v1.rs"));

        /// The encoded `FileDescriptorSet`, for gRPC reflection.
        pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.descriptors"));
    }
}

/// Queries over datasets.
pub mod query {
    /// `cortex.query.v1`.
    #[allow(missing_docs, clippy::all, reason = "generated code")]
    pub mod v1 {
        include!(concat!(env!("OUT_DIR"), "/cortex.query.v1.rs"));

        /// The encoded `FileDescriptorSet`, for gRPC reflection.
        pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/query.descriptors"));
    }
}

/// An application's tools.
pub mod tool {
    /// `cortex.tool.v1`.
    #[allow(missing_docs, clippy::all, reason = "generated code")]
    pub mod v1 {
        include!(concat!(env!("OUT_DIR"), "/cortex.tool.v1.rs"));

        /// The encoded `FileDescriptorSet`, for gRPC reflection.
        pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/tool.descriptors"));
    }
}
