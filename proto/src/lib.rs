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

        impl Function {
            /// Every function, in the order of their numbers.
            pub fn all() -> impl Iterator<Item = Self> {
                (1..).map_while(|number| Self::try_from(number).ok())
            }

            /// Its name in a JSON query: `FUNCTION_DATE_ADD` is `dateAdd`.
            pub fn json_name(self) -> String {
                heck::ToLowerCamelCase::to_lower_camel_case(self.as_str_name().trim_start_matches("FUNCTION_"))
            }
        }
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
