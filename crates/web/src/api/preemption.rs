//! Plans of preemption, and the rounds in which they were carried out. Times are milliseconds since 1970.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Amounts;

pub const ROUTE: &str = "/api/v1/preemptions";

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Preemptions {
    pub enabled: bool,
    /// Plans whose victims have been warned, oldest first.
    pub pending: Vec<Plan>,
    /// Newest first.
    pub rounds: Vec<Round>,
}

/// What was ended at one time for one application.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Round {
    /// In milliseconds since 1970.
    pub time: i64,
    /// Nothing was ended, since `observe_only` is on.
    pub is_observed: bool,
    pub beneficiary: Party,
    pub label: String,
    /// Of each container that the room was for.
    pub size: Amounts,
    pub nodes: Vec<Seat>,
    pub victims: Vec<Victim>,
    pub totals: Totals,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    /// When its victims end, in milliseconds since 1970.
    pub due: i64,
    pub beneficiary: Party,
    pub label: String,
    /// Of each container that it is for.
    pub size: Amounts,
    pub nodes: Vec<Seat>,
    pub victims: Vec<Victim>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Party {
    pub application: String,
    pub user: String,
    pub queue: String,
}

/// Where the beneficiary's containers go.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Seat {
    pub node: String,
    pub containers: u32,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Victim {
    pub container: String,
    #[serde(flatten)]
    pub owner: Party,
    pub node: String,
    pub size: Amounts,
    pub is_master: bool,
    pub granted_at: i64,
    /// By what right it is taken.
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub containers: usize,
    pub amount: Amounts,
    /// Each victim's size, times how long it had run.
    pub resource_seconds: Amounts,
}
