//! A real ZooKeeper server, from the jars that Hadoop brings.

use std::fs::{self, File};
use std::process::Child;

use tempfile::TempDir;
use zookeeper_client::Client;

use crate::hadoop::any_java;
use crate::site::{eventually, free_address};

pub(crate) const STORE_CLASS: &str =
    "org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore";

pub(crate) struct ZooKeeper {
    folder: TempDir,
    pub(crate) address: String,
    server: Option<Child>,
}

impl ZooKeeper {
    pub(crate) async fn new() -> Self {
        let mut own =
            Self { folder: tempfile::tempdir().unwrap(), address: free_address(), server: None };
        let (host, port) = own.address.split_once(':').unwrap();
        let settings = format!(
            "clientPortAddress={host}\nclientPort={port}\ndataDir={}\ntickTime=500\nmaxSessionTimeout=60000\nadmin.enableServer=false\n",
            own.folder.path().display()
        );
        fs::write(own.folder.path().join("zoo.cfg"), settings).unwrap();
        own.start().await;
        own
    }

    pub(crate) async fn start(&mut self) {
        let mut server =
            any_java(self.folder.path(), "org.apache.zookeeper.server.ZooKeeperServerMain");
        let log = File::create(self.folder.path().join("log")).unwrap();
        server.arg(self.folder.path().join("zoo.cfg")).stdout(log.try_clone().unwrap()).stderr(log);
        self.server = Some(server.spawn().unwrap());
        self.client().await;
    }

    pub(crate) fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().unwrap();
            server.wait().unwrap();
        }
    }

    pub(crate) async fn client(&self) -> Client {
        eventually("ZooKeeper", async || {
            Client::connector().with_fail_eagerly().connect(&self.address).await.ok()
        })
        .await
    }

    /// For a ResourceManager that keeps its state here.
    pub(crate) fn settings(&self) -> [(&str, &str); 3] {
        [
            ("yarn.resourcemanager.recovery.enabled", "true"),
            ("yarn.resourcemanager.store.class", STORE_CLASS),
            ("hadoop.zk.address", &self.address),
        ]
    }
}

impl Drop for ZooKeeper {
    fn drop(&mut self) {
        self.stop();
    }
}
