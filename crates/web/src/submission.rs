//! A submission's document, as the message that a Java client would send.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use creel_model::{ApplicationId, ResourceTypes, Resources};
use creel_proto::{
    self as proto, ApplicationAccessType, LocalResourceType, LocalResourceVisibility,
};
use creel_token::Credentials;

use crate::{Body, Field, WebError, read_amounts};

const FIELDS: &[&str] = &[
    "application-id",
    "application-name",
    "application-type",
    "application-tags",
    "queue",
    "priority",
    "resource",
    "am-container-spec",
    "unmanaged-AM",
    "max-app-attempts",
    "cancel-tokens-when-complete",
    "keep-containers-across-application-attempts",
    "attempt-failures-validity-interval",
    "app-node-label-expression",
    "am-container-node-label-expression",
    "log-aggregation-context",
    "reservation-id",
    // Hadoop documents it, and takes no notice of it.
    "am-black-listing-requests",
];
const LAUNCH_FIELDS: &[&str] = &[
    "commands",
    "environment",
    "local-resources",
    "service-data",
    "credentials",
    "application-acls",
];

const LOG_FIELDS: &[&str] = &[
    "log-include-pattern",
    "log-exclude-pattern",
    "rolled-log-include-pattern",
    "rolled-log-exclude-pattern",
    "log-aggregation-policy-class-name",
    "log-aggregation-policy-parameters",
];
const FILE_FIELDS: &[&str] = &["resource", "type", "visibility", "size", "timestamp", "pattern"];

pub fn read_submission(
    body: &Body,
    types: &ResourceTypes,
) -> Result<proto::ApplicationSubmissionContext, WebError> {
    let root = body.root("application-submission-context").allow_only(FIELDS)?;
    let id: ApplicationId = root.get("application-id").require()?;
    let given = read_amounts(root.get("resource"), types)?.into_iter();
    let size = given.fold(Resources::zero(), |size, (index, amount)| size.with(index, amount));
    // As in Hadoop, a label that is left out means the default partition, whatever the queue's is.
    let label = |name| root.get(name).parse().map(|label| Some(label.unwrap_or_default()));
    let master = proto::ResourceRequest {
        priority: Some(0.into()),
        resource_name: Some("*".to_owned()),
        capability: Some(proto::Resource::from_model(&size, types)),
        num_containers: Some(1),
        node_label_expression: label("am-container-node-label-expression")?,
        ..Default::default()
    };
    let tags = root.get("application-tags").listed("tag")?.map(Field::require);
    Ok(proto::ApplicationSubmissionContext {
        application_id: Some(id.into()),
        application_name: root.get("application-name").optional()?,
        application_type: root.get("application-type").optional()?,
        application_tags: tags.collect::<Result<_, _>>()?,
        queue: root.get("queue").optional()?,
        priority: root.get("priority").optional::<i32>()?.map(Into::into),
        am_container_spec: Some(read_launch(root.get("am-container-spec"))?),
        resource: master.capability.clone(),
        am_container_resource_request: vec![master],
        unmanaged_am: root.get("unmanaged-AM").optional()?,
        max_app_attempts: root.get("max-app-attempts").optional()?,
        cancel_tokens_when_complete: root.get("cancel-tokens-when-complete").optional()?,
        keep_containers_across_application_attempts: root
            .get("keep-containers-across-application-attempts")
            .optional()?,
        attempt_failures_validity_interval: root
            .get("attempt-failures-validity-interval")
            .optional()?,
        node_label_expression: label("app-node-label-expression")?,
        log_aggregation_context: read_log_context(root.get("log-aggregation-context"))?,
        reservation_id: root.get("reservation-id").optional::<String>()?.map(Into::into),
        ..Default::default()
    })
}

fn read_log_context(field: Field<'_>) -> Result<Option<proto::LogAggregationContext>, WebError> {
    let field = field.allow_only(LOG_FIELDS)?;
    let context = proto::LogAggregationContext {
        include_pattern: field.get("log-include-pattern").parse()?,
        exclude_pattern: field.get("log-exclude-pattern").parse()?,
        rolled_logs_include_pattern: field.get("rolled-log-include-pattern").parse()?,
        rolled_logs_exclude_pattern: field.get("rolled-log-exclude-pattern").parse()?,
        log_aggregation_policy_class_name: field
            .get("log-aggregation-policy-class-name")
            .optional()?,
        log_aggregation_policy_parameters: field
            .get("log-aggregation-policy-parameters")
            .optional()?,
    };
    Ok(field.is_given().then_some(context))
}

/// Reads each entry of a map.
fn read_map<'a, T, C: FromIterator<T>>(
    map: Field<'a>,
    read: impl Fn(String, Field<'a>) -> Result<T, WebError>,
) -> Result<C, WebError> {
    map.entries()?.into_iter().map(|(key, value)| read(key, value)).collect()
}

fn read_launch(spec: Field<'_>) -> Result<proto::ContainerLaunchContext, WebError> {
    let spec = spec.allow_only(LAUNCH_FIELDS)?;
    let rights = [
        ("VIEW_APP", ApplicationAccessType::ViewApp),
        ("MODIFY_APP", ApplicationAccessType::ModifyApp),
    ];
    Ok(proto::ContainerLaunchContext {
        command: spec
            .get("commands")
            .listed("command")?
            .map(Field::require)
            .collect::<Result<_, _>>()?,
        environment: read_map(spec.get("environment"), |key, value| {
            Ok(proto::StringStringMap { key: Some(key), value: value.parse()? })
        })?,
        local_resources: read_map(spec.get("local-resources"), |key, value| {
            Ok(proto::StringLocalResourceMap { key: Some(key), value: Some(read_file(value)?) })
        })?,
        service_data: read_map(spec.get("service-data"), |key, value| {
            Ok(proto::StringBytesMap { value: Some(read_base64(&key, value)?), key: Some(key) })
        })?,
        application_acls: read_map(spec.get("application-acls"), |key, value| {
            Ok(proto::ApplicationAclMap {
                access_type: Some(choose(&key, &rights)?),
                acl: value.parse()?,
            })
        })?,
        tokens: Some(read_credentials(spec.get("credentials"))?.encode()),
        ..Default::default()
    })
}

fn choose<T: Copy + Into<i32>>(name: &str, choices: &[(&str, T)]) -> Result<i32, WebError> {
    let chosen = choices.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
    chosen.map(|(_, value)| (*value).into()).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(own, _)| *own).collect();
        WebError::bad_request(format!("{name:?} is not one of {}", names.join(", ")))
    })
}

fn read_file(file: Field<'_>) -> Result<proto::LocalResource, WebError> {
    use {LocalResourceType as Kind, LocalResourceVisibility as Scope};
    let kinds = [("FILE", Kind::File), ("ARCHIVE", Kind::Archive), ("PATTERN", Kind::Pattern)];
    let scopes = [
        ("PUBLIC", Scope::Public),
        ("PRIVATE", Scope::Private),
        ("APPLICATION", Scope::Application),
    ];
    let file = file.allow_only(FILE_FIELDS)?;
    Ok(proto::LocalResource {
        resource: Some(read_url(&file.get("resource").require::<String>()?)?),
        r#type: Some(choose(&file.get("type").require::<String>()?, &kinds)?),
        visibility: Some(choose(&file.get("visibility").require::<String>()?, &scopes)?),
        size: file.get("size").optional()?,
        timestamp: Some(file.get("timestamp").require()?),
        pattern: file.get("pattern").optional()?,
    })
}

/// `scheme://host:port/path`, or `scheme:/path`.
fn read_url(text: &str) -> Result<proto::Url, WebError> {
    let malformed =
        || WebError::bad_request(format!("{text:?} is not a URL such as file:///tmp/job.jar"));
    let (scheme, rest) =
        text.split_once(':').filter(|(_, rest)| rest.starts_with('/')).ok_or_else(malformed)?;
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').ok_or_else(malformed)?),
        None => ("", rest),
    };
    let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
        Some((host, port)) => (host, port.parse::<u16>().map_err(|_| malformed())?.into()),
        None => (authority, -1),
    };
    let path = percent_encoding::percent_decode_str(path).decode_utf8().map_err(|_| malformed())?;
    Ok(proto::Url {
        scheme: Some(scheme.to_owned()),
        host: (!host.is_empty()).then(|| host.to_owned()),
        port: Some(port),
        file: Some(path.into_owned()),
    })
}

/// Like Hadoop's decoder, it takes either alphabet, with or without padding and line breaks.
fn read_base64(name: &str, value: Field<'_>) -> Result<Vec<u8>, WebError> {
    let text = value.parse::<String>()?.unwrap_or_default();
    let plain = text.replace(['=', '\r', '\n', ' '], "").replace('-', "+").replace('_', "/");
    BASE64_STANDARD_NO_PAD
        .decode(plain)
        .map_err(|_| WebError::bad_request(format!("the value of {name:?} is not base64")))
}

fn read_credentials(field: Field<'_>) -> Result<Credentials, WebError> {
    let field = field.allow_only(&["tokens", "secrets"])?;
    Ok(Credentials {
        tokens: read_map(field.get("tokens"), |alias, value| {
            let token = creel_token::read_token(&mut &read_base64(&alias, value)?[..]);
            let damaged = || WebError::bad_request(format!("the token {alias:?} is damaged"));
            Ok((alias.clone().into_bytes(), token.ok_or_else(damaged)?))
        })?,
        secrets: read_map(field.get("secrets"), |alias, value| {
            Ok((alias.clone().into_bytes(), read_base64(&alias, value)?))
        })?,
    })
}
