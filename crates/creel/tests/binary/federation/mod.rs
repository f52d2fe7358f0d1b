//! The router, over real members.

mod administration;
mod answers;
mod faults;
mod hadoops;
mod routing;

use std::process::Output;

use creel_router_core::Amounts;

use crate::federated::new_application;
use crate::site::Site;

/// By RPC, once REST is seen to agree.
async fn largest(router: &Site) -> String {
    let by_rpc = Amounts::from_message(&new_application(router).await.maximum_capability.unwrap());
    let (_, by_rest) = router.change("POST", "apps/new-application", "").await;
    let by_rest: serde_json::Value = serde_json::from_str(&by_rest).unwrap();
    assert_eq!(Amounts::from_document(&by_rest["maximum-resource-capability"]), by_rpc);
    by_rpc.to_string()
}

const LARGEST: &str = "<memory:8192, vCores:8, nvidia.com/gpu:2>";

fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn complaint(output: Output) -> String {
    assert!(!output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} are in: {text}");
}
