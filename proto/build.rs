//! Generates the bindings with protox, so that no `protoc` is needed.

use prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=cortex");
    let out = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    for (name, file) in [
        ("agent", "cortex/agent/v1/agent.proto"),
        ("query", "cortex/query/v1/service.proto"),
        ("tool", "cortex/tool/v1/tool.proto"),
    ] {
        let descriptors = protox::compile([file], ["."])?;
        std::fs::write(out.join(format!("{name}.descriptors")), descriptors.encode_to_vec())?;
        tonic_prost_build::configure()
            .build_transport(false)
            .bytes(".cortex.query.v1.RunQueryResponse.rows_json")
            .compile_fds(descriptors)?;
    }
    Ok(())
}
