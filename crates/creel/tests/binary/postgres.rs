//! A real PostgreSQL server, for one test.

use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::process::{Signal, geteuid};
use tempfile::TempDir;

use crate::hadoop::succeed;
use crate::site::{eventually, free_address, signal};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub(crate) struct Postgres {
    folder: TempDir,
    port: String,
    server: Option<Child>,
}

/// Debian keeps the server's programs off the `PATH`.
fn find_program(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut folders =
        versions.map(|version| version.path().join("bin")).chain(std::env::split_paths(&path));
    let folder = folders.find(|folder| folder.join("initdb").exists());
    folder.expect("this test needs PostgreSQL (on Debian: apt install postgresql)").join(name)
}

fn program(name: &str, folder: &Path) -> Command {
    let mut command = Command::new(find_program(name));
    command.current_dir(folder).env("PGDATA", folder.join("data")).env("LC_ALL", "C");
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

impl Postgres {
    pub(crate) async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        if geteuid().is_root() {
            chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        succeed(program("initdb", folder.path()).args([
            "--username=creel",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-sync",
        ]));
        let port = free_address().trim_start_matches("127.0.0.1:").to_owned();
        let mut postgres = Self { folder, port, server: None };
        postgres.start().await;
        postgres
    }

    pub(crate) fn url(&self) -> String {
        format!("postgresql://creel@127.0.0.1:{}/postgres", self.port)
    }

    pub(crate) async fn start(&mut self) {
        let mut server = program("postgres", self.folder.path());
        server.args(["-h", "127.0.0.1", "-p", &self.port, "-k", ""]);
        self.server = Some(
            server.stderr(File::create(self.folder.path().join("log")).unwrap()).spawn().unwrap(),
        );
        let is_ready =
            async || self.client("SELECT 1").output().unwrap().status.success().then_some(());
        eventually("PostgreSQL", is_ready).await;
    }

    pub(crate) fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            signal(&server, Signal::INT);
            server.wait().unwrap();
        }
    }

    pub(crate) fn client(&self, sql: &str) -> Command {
        let mut command = program("psql", self.folder.path());
        command.args(["--no-psqlrc", "--tuples-only", "--command", sql, &self.url()]);
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}
