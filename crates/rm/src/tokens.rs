//! The ResourceManager's keys, and the tokens that it signs with them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use creel_model::{AttemptId, NodeId, ResourceTypes, Timestamp};
use creel_proto::{
    self as proto, AmrmTokenIdentifier, ContainerTokenIdentifier, ContainerType, ExecutionType,
    NmTokenIdentifier, Token,
};
use creel_rm_core::{GrantedContainer, Submission};
use creel_settings::RmSettings;
use creel_token::{Identifier, InvalidToken, Key, KeyRing};
use prost::Message;

use crate::rpc::messages::container_message;
use crate::storage::Keys;

#[derive(Debug)]
pub(crate) struct Issuer {
    master_key: Key,
    master_keys: KeyRing,
    pub(crate) container_key: Key,
    pub(crate) node_key: Key,
    /// Nodes refuse container tokens from any other run of the ResourceManager.
    pub(crate) rm_identifier: i64,
    container_token_life: Duration,
    types: Arc<ResourceTypes>,
}

impl Issuer {
    pub(crate) fn new(settings: &RmSettings, keys: Keys, started_at: Timestamp) -> Self {
        let (master_key, mut master_keys) = (keys.masters[0].clone(), KeyRing::default());
        for key in keys.masters {
            master_keys.add(key);
        }
        Self {
            master_key,
            master_keys,
            container_key: Key::generate(settings.rpc.algorithm),
            node_key: keys.nodes,
            rm_identifier: started_at.0,
            container_token_life: settings.core.grant_expiry,
            types: Arc::clone(&settings.core.rules.types),
        }
    }

    /// The master fills in the service itself.
    pub(crate) fn master_token(&self, attempt: AttemptId) -> Token {
        let identifier = AmrmTokenIdentifier {
            app_attempt_id: Some(attempt.into()),
            key_id: Some(self.master_key.id()),
        };
        identifier.sign(&self.master_key, String::new())
    }

    /// Whose token this is, and the password that its holder must prove.
    pub(crate) fn identify_master(
        &self,
        identifier: &[u8],
    ) -> Result<(AttemptId, Vec<u8>), InvalidToken> {
        let (said, password) = self.master_keys.password_for::<AmrmTokenIdentifier>(identifier)?;
        let attempt = proto::required(said.app_attempt_id, "app_attempt_id");
        Ok((attempt.map_err(|_| InvalidToken::Unreadable(AmrmTokenIdentifier::KIND))?, password))
    }

    pub(crate) fn node_token(&self, attempt: AttemptId, node: &NodeId, user: &str) -> Token {
        let identifier = NmTokenIdentifier {
            app_attempt_id: Some(attempt.into()),
            node_id: Some(node.into()),
            app_submitter: Some(user.to_owned()),
            key_id: Some(self.node_key.id()),
        };
        identifier.sign(&self.node_key, node.to_string())
    }

    pub(crate) fn node_tokens(
        &self,
        attempt: AttemptId,
        nodes: &[NodeId],
        user: &str,
    ) -> Vec<proto::NmToken> {
        let token = |node: &NodeId| proto::NmToken {
            node_id: Some(node.into()),
            token: Some(self.node_token(attempt, node, user)),
        };
        nodes.iter().map(token).collect()
    }

    /// A container with its token. The expiry is by the wall clock, since a node's will judge it.
    pub(crate) fn signed(
        &self,
        container: &GrantedContainer,
        submission: &Submission,
    ) -> proto::Container {
        let message = container_message(container, &self.types);
        let node = container.node.id.to_string();
        let kind = if container.is_master {
            ContainerType::ApplicationMaster
        } else {
            ContainerType::Task
        };
        let identifier = ContainerTokenIdentifier {
            container_id: message.id,
            nm_host_addr: Some(node.clone()),
            app_submitter: Some(submission.user.to_string()),
            resource: message.resource.clone(),
            expiry_time_stamp: Some(
                (Timestamp::from(SystemTime::now()) + self.container_token_life).0,
            ),
            master_key_id: Some(self.container_key.id()),
            rm_identifier: Some(self.rm_identifier),
            priority: message.priority,
            creation_time: Some(container.granted_at.0),
            log_aggregation_context: submission
                .log_aggregation
                .as_deref()
                .and_then(|bytes| Message::decode(bytes).ok()),
            node_label_expression: Some(container.partition.label().to_owned()),
            container_type: Some(kind.into()),
            execution_type: Some(ExecutionType::Guaranteed.into()),
            version: Some(0),
            allocation_request_id: message.allocation_request_id,
        };
        proto::Container {
            container_token: Some(identifier.sign(&self.container_key, node)),
            ..message
        }
    }
}
