//! Generates the bindings with protox, so that no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=cortex");
    let descriptors = protox::compile(["cortex/query/v1/service.proto", "cortex/tool/v1/tool.proto"], ["."])?;
    tonic_prost_build::configure()
        .build_transport(false)
        .bytes(".cortex.query.v1.RunQueryResponse.rows_json")
        .compile_fds(descriptors)?;
    Ok(())
}
