//! Our `.proto` files against the descriptors in Hadoop's jars.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use prost::Message;
use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorSet,
    ServiceDescriptorProto,
};

use crate::hadoop::{class_path, java_home, succeed};

/// Fields that Creel adds have this number or a higher one, and messages whose names say so.
const FIRST_OWN_FIELD: i32 = 1000;
const CLASSES: [&str; 19] = [
    "ha.proto.HAServiceProtocolProtos",
    "ipc.protobuf.RpcHeaderProtos",
    "ipc.protobuf.IpcConnectionContextProtos",
    "ipc.protobuf.ProtobufRpcEngine2Protos",
    "security.proto.SecurityProtos",
    "yarn.federation.proto.YarnServerFederationProtos",
    "yarn.proto.YarnProtos",
    "yarn.proto.YarnSecurityTokenProtos",
    "yarn.proto.YarnServiceProtos",
    "yarn.proto.YarnServerCommonProtos",
    "yarn.proto.YarnServerCommonServiceProtos",
    "yarn.proto.YarnServerResourceManagerRecoveryProtos",
    "yarn.proto.YarnServerResourceManagerServiceProtos",
    "yarn.proto.ResourceManagerAdministrationProtocol",
    "yarn.proto.ApplicationClientProtocol",
    "yarn.proto.ApplicationHistoryProtocol",
    "yarn.proto.ApplicationMasterProtocol",
    "yarn.proto.ContainerManagementProtocol",
    "yarn.proto.ResourceTracker",
];

/// A name without its package, case, underscores or Hadoop's suffixes.
fn plain(name: &str) -> String {
    let own =
        name.rsplit('.').next().unwrap().trim_end_matches("Proto").trim_end_matches("Service");
    own.replace('_', "").to_lowercase()
}

#[derive(Default)]
struct Schema {
    messages: BTreeMap<String, DescriptorProto>,
    enums: BTreeMap<String, EnumDescriptorProto>,
    services: BTreeMap<String, ServiceDescriptorProto>,
}

impl Schema {
    fn decode(bytes: &[u8]) -> Self {
        let mut schema = Self::default();
        for file in FileDescriptorSet::decode(bytes).unwrap().file {
            let nested = file.message_type.iter().flat_map(|message| &message.nested_type);
            schema.messages.extend(
                file.message_type
                    .iter()
                    .chain(nested)
                    .map(|message| (plain(message.name()), message.clone())),
            );
            let nested = file.message_type.iter().flat_map(|message| &message.enum_type);
            schema.enums.extend(
                file.enum_type.iter().chain(nested).map(|kind| (plain(kind.name()), kind.clone())),
            );
            schema
                .services
                .extend(file.service.into_iter().map(|service| (plain(service.name()), service)));
        }
        schema
    }

    /// What a reader gets when the field is absent.
    fn default_of(&self, field: &FieldDescriptorProto) -> String {
        match (field.r#type(), field.default_value()) {
            (Type::Enum, name) => {
                let values = &self.enums[&plain(field.type_name())].value;
                values
                    .iter()
                    .find(|value| value.name() == name)
                    .unwrap_or(&values[0])
                    .number()
                    .to_string()
            }
            (_, "0" | "false") => String::new(),
            (_, value) => value.to_owned(),
        }
    }
}

fn hadoops_schema() -> Schema {
    let (classes, jdk) = (tempfile::tempdir().unwrap(), java_home().join("bin"));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/binary/Descriptors.java");
    succeed(
        Command::new(jdk.join("javac"))
            .args(["-proc:none", "-Xlint:all,-path", "-Werror", "-cp", &class_path(), "-d"])
            .arg(classes.path())
            .arg(source),
    );
    let path = format!("{}:{}", classes.path().display(), class_path());
    Schema::decode(
        &Command::new(jdk.join("java"))
            .args(["-cp", &path, "Descriptors"])
            .args(CLASSES)
            .output()
            .unwrap()
            .stdout,
    )
}

fn compare_field(
    place: &str,
    (ours, field): (&Schema, &FieldDescriptorProto),
    (hadoops, original): (&Schema, &FieldDescriptorProto),
) {
    assert_eq!(
        (plain(field.name()), field.label()),
        (plain(original.name()), original.label()),
        "{place}"
    );
    // A message that we only pass on is held as its bytes, which are the same on the wire.
    if (field.r#type(), original.r#type()) == (Type::Bytes, Type::Message) {
        return;
    }
    assert_eq!(field.r#type(), original.r#type(), "{place}");
    if field.r#type() == Type::Message {
        assert_eq!(plain(field.type_name()), plain(original.type_name()), "{place}");
    }
    // Our lists of stored states have only the ones that are ever stored.
    if !field.type_name().contains("Stored") {
        assert_eq!(ours.default_of(field), hadoops.default_of(original), "{place}");
    }
    if field.r#type() == Type::Enum {
        let (kind, originals) = (
            &ours.enums[&plain(field.type_name())],
            &hadoops.enums[&plain(original.type_name())].value,
        );
        for value in &kind.value {
            let original = originals
                .iter()
                .find(|original| original.number == value.number)
                .map(|original| plain(original.name()));
            let meaning = plain(value.name()).split_off(plain(kind.name()).len());
            assert!(
                original.is_some_and(|name| name.ends_with(&meaning)),
                "{place}: {}",
                value.name()
            );
        }
    }
}

#[test]
fn every_message_field_and_method_is_hadoops() {
    let (ours, hadoops) = (Schema::decode(creel_proto::DESCRIPTORS), hadoops_schema());
    assert!(ours.messages.len() > 90 && ours.services.len() == 7);
    for (name, message) in ours.messages.iter().filter(|(name, _)| !name.starts_with("creel")) {
        let originals =
            &hadoops.messages.get(name).unwrap_or_else(|| panic!("Hadoop has no {name}")).field;
        assert!(originals.iter().all(|original| original.number() < FIRST_OWN_FIELD), "{name}");
        for field in message.field.iter().filter(|field| field.number() < FIRST_OWN_FIELD) {
            let place = format!("{}.{}", message.name(), field.name());
            let original = originals
                .iter()
                .find(|original| original.number == field.number)
                .unwrap_or_else(|| panic!("no {place}"));
            compare_field(&place, (&ours, field), (&hadoops, original));
        }
        let is_missing = |original: &&FieldDescriptorProto| {
            original.label() == Label::Required
                && message.field.iter().all(|field| field.number != original.number)
        };
        let is_never_sent = message.name() == "GetAllResourceProfilesResponse";
        assert!(
            is_never_sent || originals.iter().find(is_missing).is_none(),
            "{name} lacks a required field"
        );
    }
    for (name, service) in &ours.services {
        for method in &service.method {
            let original = hadoops.services[name]
                .method
                .iter()
                .find(|original| original.name == method.name)
                .unwrap();
            assert_eq!(
                [method.input_type(), method.output_type()].map(plain),
                [original.input_type(), original.output_type()].map(plain)
            );
        }
    }
}
