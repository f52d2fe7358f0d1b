//! A container. There are millions, so the history store keeps these messages and not their
//! entities: their tags are part of its format.

use std::collections::BTreeMap;

use creel_model::{ContainerId, MEMORY, VCORES};
use prost::{Enumeration, Message};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Entity;
use crate::entity::{read, text};

const RESOURCES: &str = "YARN_CONTAINER_ALLOCATED_RESOURCES";
const UNITS: &str = "YARN_CONTAINER_ALLOCATED_RESOURCE_UNITS";
const ACCOUNT: &str = "CREEL_ACCOUNT";
const USED: &str = "CREEL_USED_RESOURCE_SECONDS";
const WITNESS: &str = "CREEL_WITNESS";

/// Any part may be missing, until the rest is merged in.
#[derive(Clone, PartialEq, Message)]
pub struct Container {
    #[prost(int64, optional, tag = 1)]
    pub started_at: Option<i64>,
    #[prost(message, repeated, tag = 2)]
    pub size: Vec<Amount>,
    #[prost(string, tag = 3)]
    pub host: String,
    #[prost(uint32, tag = 4)]
    pub port: u32,
    /// With its scheme.
    #[prost(string, tag = 5)]
    pub node_url: String,
    #[prost(sint32, tag = 6)]
    pub priority: i32,
    #[prost(message, optional, tag = 7)]
    pub account: Option<Account>,
    #[prost(message, optional, tag = 8)]
    pub end: Option<ContainerEnd>,
    /// The resource-seconds that its node measured.
    #[prost(btree_map = "string, double", tag = 9)]
    pub used: BTreeMap<String, f64>,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct Amount {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(uint64, tag = 2)]
    pub amount: u64,
    /// Empty for memory, which is in MiB.
    #[prost(string, tag = 3)]
    pub unit: String,
}

/// Whose usage it is.
#[derive(Clone, PartialEq, Eq, Message, Serialize, Deserialize)]
pub struct Account {
    #[prost(string, tag = 1)]
    pub user: String,
    #[prost(string, tag = 2)]
    pub queue: String,
    #[prost(string, repeated, tag = 3)]
    pub tags: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct ContainerEnd {
    #[prost(int64, tag = 1)]
    pub at: i64,
    #[prost(sint32, tag = 2)]
    pub exit_status: i32,
    #[prost(string, tag = 3)]
    pub diagnostics: String,
    #[prost(enumeration = "Witness", tag = 4)]
    pub witness: i32,
}

/// Who says when it ended, the most trusted first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enumeration, Serialize, Deserialize,
)]
#[serde(rename_all = "camelCase")]
pub enum Witness {
    ResourceManager = 0,
    /// It told a ResourceManager that had restarted.
    Node = 1,
    /// It cannot have outlived its application by long.
    Nobody = 2,
}

impl Container {
    pub const KIND: &str = "YARN_CONTAINER";
    pub const PARENT: &str = "YARN_CONTAINER_PARENT";

    pub fn amount(&self, name: &str) -> u64 {
        self.size.iter().find(|own| own.name == name).map_or(0, |own| own.amount)
    }

    pub fn node(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// What is known stays, but for an end that has a better witness.
    pub fn merge(&mut self, later: Self) {
        if self.size.is_empty() && !later.size.is_empty() {
            (self.size, self.priority, self.node_url) =
                (later.size, later.priority, later.node_url);
        }
        if self.host.is_empty() {
            (self.host, self.port) = (later.host, later.port);
        }
        self.started_at = self.started_at.or(later.started_at);
        self.account = self.account.take().or(later.account);
        self.end =
            [self.end.take(), later.end].into_iter().flatten().min_by_key(ContainerEnd::witness);
        self.used.extend(later.used);
    }

    pub fn to_entity(&self, id: ContainerId) -> Entity {
        let amounts: BTreeMap<_, _> = self.size.iter().map(|own| (&own.name, own.amount)).collect();
        let with_units = self.size.iter().filter(|own| !own.unit.is_empty());
        let units: BTreeMap<_, _> = with_units.map(|own| (&own.name, &own.unit)).collect();
        let mut info = if self.size.is_empty() {
            json!({})
        } else {
            json!({
                "YARN_CONTAINER_ALLOCATED_MEMORY": self.amount(MEMORY),
                "YARN_CONTAINER_ALLOCATED_VCORE": self.amount(VCORES),
                "YARN_CONTAINER_ALLOCATED_HOST": self.host,
                "YARN_CONTAINER_ALLOCATED_PORT": self.port,
                "YARN_CONTAINER_ALLOCATED_HOST_HTTP_ADDRESS": self.node_url,
                "YARN_CONTAINER_ALLOCATED_PRIORITY": self.priority,
                RESOURCES: amounts,
                UNITS: (!units.is_empty()).then_some(units),
                ACCOUNT: self.account,
            })
        };
        info[USED] = json!((!self.used.is_empty()).then_some(&self.used));
        let mut entity = Entity { start: self.started_at, ..Entity::new(Self::KIND, &id, 0, info) };
        entity.filters.insert(Self::PARENT.to_owned(), vec![id.attempt.to_string().into()]);
        if let Some(at) = self.started_at {
            entity.add_event("CREATED", at, json!({}));
        }
        if let Some(end) = &self.end {
            let info = json!({
                "YARN_CONTAINER_STATE": "COMPLETE",
                "YARN_CONTAINER_EXIT_STATUS": end.exit_status,
                "YARN_CONTAINER_DIAGNOSTICS_INFO": end.diagnostics,
                WITNESS: Some(end.witness()).filter(|witness| *witness != Witness::ResourceManager),
            });
            entity.add_event("FINISHED", end.at, info);
        }
        entity
    }

    pub fn from_entity(entity: &Entity) -> Self {
        let info = &entity.info;
        let basic = || {
            let keys = [
                (MEMORY, "YARN_CONTAINER_ALLOCATED_MEMORY"),
                (VCORES, "YARN_CONTAINER_ALLOCATED_VCORE"),
            ];
            keys.into_iter()
                .filter_map(|(name, key)| Some((name.to_owned(), read(info, key)?)))
                .collect()
        };
        let amounts: BTreeMap<String, u64> = read(info, RESOURCES).unwrap_or_else(basic);
        let mut units: BTreeMap<String, String> = read(info, UNITS).unwrap_or_default();
        let size = amounts.into_iter().map(|(name, amount)| Amount {
            unit: units.remove(&name).unwrap_or_default(),
            name,
            amount,
        });
        Self {
            started_at: entity.event("CREATED").map(|event| event.timestamp),
            size: size.collect(),
            host: text(info, "YARN_CONTAINER_ALLOCATED_HOST"),
            port: read(info, "YARN_CONTAINER_ALLOCATED_PORT").unwrap_or(0),
            node_url: text(info, "YARN_CONTAINER_ALLOCATED_HOST_HTTP_ADDRESS"),
            priority: read(info, "YARN_CONTAINER_ALLOCATED_PRIORITY").unwrap_or(0),
            account: read(info, ACCOUNT),
            end: entity.event("FINISHED").map(|event| ContainerEnd {
                at: event.timestamp,
                exit_status: read(&event.info, "YARN_CONTAINER_EXIT_STATUS").unwrap_or(0),
                diagnostics: text(&event.info, "YARN_CONTAINER_DIAGNOSTICS_INFO"),
                witness: read(&event.info, WITNESS).unwrap_or(Witness::ResourceManager).into(),
            }),
            used: read(info, USED).unwrap_or_default(),
        }
    }
}
