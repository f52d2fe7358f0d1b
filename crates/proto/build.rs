//! Compiles the `.proto` files, and gives each RPC method a type that names it.

use std::error::Error;
use std::fmt::Write as _;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

/// The Java interface by which each service is known on the wire.
const PROTOCOLS: &[(&str, &str)] = &[
    ("ApplicationClientProtocol", "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"),
    ("ApplicationHistoryProtocol", "org.apache.hadoop.yarn.api.ApplicationHistoryProtocolPB"),
    ("ApplicationMasterProtocol", "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"),
    ("ContainerManagementProtocol", "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"),
    (
        "ResourceManagerAdministrationProtocol",
        "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB",
    ),
    ("HAServiceProtocol", "org.apache.hadoop.ha.HAServiceProtocol"),
    ("ResourceTracker", "org.apache.hadoop.yarn.server.api.ResourceTrackerPB"),
];

/// The name of a method's type. The client protocol has the plain name where two share one.
fn marker(service: &str, method: &str) -> String {
    let plain = method[..1].to_uppercase() + &method[1..];
    match (service, method) {
        ("ContainerManagementProtocol", "signalToContainer") => "SignalOnNode".to_owned(),
        ("ApplicationHistoryProtocol", _) => format!("Past{plain}"),
        _ => plain,
    }
}

struct MethodTypes;

impl prost_build::ServiceGenerator for MethodTypes {
    fn generate(&mut self, service: prost_build::Service, code: &mut String) {
        let known = PROTOCOLS.iter().find(|(name, _)| *name == service.proto_name);
        let (_, protocol) = known.expect("every service is listed in PROTOCOLS");
        for method in &service.methods {
            let (name, request, response) =
                (&method.proto_name, &method.input_type, &method.output_type);

            let marker = marker(&service.proto_name, name);
            let _ = write!(
                code,
                "#[derive(Clone, Copy, Debug)]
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
