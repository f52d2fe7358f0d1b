//! Compiles the `.proto` files, and gives each RPC method a type that names it.

use std::error::Error;
use std::fmt::Write as _;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

/// The Java interface by which each service is known on the wire.
const PROTOCOLS: &[(&str, &str)] = &[
    ("ApplicationClientProtocol", "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"),
    ("ApplicationMasterProtocol", "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"),
    ("ContainerManagementProtocol", "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"),
    (
        "ResourceManagerAdministrationProtocol",
        "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB",
    ),
    ("ResourceTracker", "org.apache.hadoop.yarn.server.api.ResourceTrackerPB"),
];

/// The one method that two protocols have.
const RENAMED: (&str, &str, &str) =
    ("ContainerManagementProtocol", "signalToContainer", "SignalOnNode");

struct MethodTypes;

impl prost_build::ServiceGenerator for MethodTypes {
    fn generate(&mut self, service: prost_build::Service, code: &mut String) {
        let known = PROTOCOLS.iter().find(|(name, _)| *name == service.proto_name);
        let (_, protocol) = known.expect("every service is listed in PROTOCOLS");
        for method in &service.methods {
            let (name, request, response) =
                (&method.proto_name, &method.input_type, &method.output_type);
            let is_renamed = (&*service.proto_name, &**name) == (RENAMED.0, RENAMED.1);
            let marker = if is_renamed {
                RENAMED.2.to_owned()
            } else {
                name[..1].to_uppercase() + &name[1..]
            };
            let _ = write!(
                code,
                "#[derive(Debug)]
                pub struct {marker};
                impl crate::Method for {marker} {{
                    const PROTOCOL: &'static str = {protocol:?};
                    const NAME: &'static str = {name:?};
                    type Request = {request};
                    type Response = {response};
                }}"
            );
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let entries = fs::read_dir("proto")?.map(|entry| Ok(entry?.path()));
    let mut files = entries.collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let descriptors = protox::compile(files, ["proto"])?;
    let output = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(output.join("descriptors.bin"), descriptors.encode_to_vec())?;
    prost_build::Config::new().service_generator(Box::new(MethodTypes)).compile_fds(descriptors)?;
    Ok(())
}
