//! One container of a job: start it, and pass its output on.

use std::error::Error;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{Response, StatusCode};
use creel_ipc::{Client, RemoteError};
use creel_model::ContainerId;
use creel_proto::{self as proto, StringStringMap};
use creel_web::output::{self, Channel};
use creel_web::{HttpClient, user_parameter, with_causes};
use http_body_util::BodyExt;
use tokio::sync::{Mutex, oneshot};

use crate::printer::{Lines, Printer};

/// A stock node's logs are read whole, to take Hadoop's header and footer off.
const MAX_STOCK_LOG_BYTES: usize = 256 << 20;

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Debug)]
pub(crate) struct Task {
    pub(crate) id: ContainerId,
    pub(crate) container: proto::Container,
    pub(crate) user: String,
    pub(crate) index: u32,
    pub(crate) count: u32,
    pub(crate) command: Arc<Vec<String>>,
    pub(crate) node: Arc<Mutex<Client>>,
    pub(crate) http: HttpClient,
    pub(crate) printer: Printer,
}

impl Task {
    /// The error is why it could not be started. `ended` is dropped when its exit is known.
    pub(crate) async fn run(self, ended: oneshot::Receiver<()>) -> Result<(), String> {
        self.start().await.map_err(|why| why.to_string())?;
        let mut lines = Lines::new(self.printer.clone());
        let outcome = self.relay(&mut lines, ended).await;
        lines.finish().await;
        if let Err(why) = outcome {
            self.printer
                .remark(format!("some output of {} is missing: {}", self.id, with_causes(&*why)))
                .await;
        }
        Ok(())
    }

    async fn start(&self) -> Result<(), Failure> {
        let variable = |(name, value): (&str, u32)| StringStringMap {
            key: Some(name.to_owned()),
            value: Some(value.to_string()),
        };
        let context = proto::ContainerLaunchContext {
            environment: [
                ("CREEL_INDEX", self.index),
                ("CREEL_COUNT", self.count),
                (output::PIPE_VARIABLE, 1),
            ]
            .map(variable)
            .into(),
            command: self.command.to_vec(),
            ..Default::default()
        };
        let start = proto::StartContainerRequest {
            container_launch_context: Some(context),
            container_token: self.container.container_token.clone(),
        };
        let request = proto::StartContainersRequest { start_container_request: vec![start] };
        match self
            .node
            .lock()
            .await
            .call(proto::StartContainers, &request)
            .await?
            .failed_requests
            .pop()
        {
            Some(failure) => Err(RemoteError::from(failure.exception.unwrap_or_default()).into()),
            None => Ok(()),
        }
    }

    async fn get(&self, path: &str) -> Result<Response<Body>, Failure> {
        let (address, user) = (self.container.node_http_address(), user_parameter(&self.user));
        let url = format!("http://{address}{path}?{user}");
        Ok(self.http.get(url.parse()?).await?.map(Body::new))
    }

    async fn relay(&self, lines: &mut Lines, ended: oneshot::Receiver<()>) -> Result<(), Failure> {
        let response = self.get(&output::path(self.id)).await?;
        if response.status() != StatusCode::OK {
            let _ = ended.await;
            return self.relay_from_stock_node(lines).await;
        }
        let (mut body, mut received) = (response.into_body(), Vec::new());
        while let Some(piece) = body.frame().await {
            received.extend_from_slice(&piece?.into_data().unwrap_or_default());
            while let Some((channel, content)) = output::take_frame(&mut received) {
                lines.push(channel, &content).await;
            }
        }
        Ok(())
    }

    /// Hadoop's node cannot stream, so the output comes when the container has ended.
    async fn relay_from_stock_node(&self, lines: &mut Lines) -> Result<(), Failure> {
        for channel in Channel::ALL {
            let response = self
                .get(&format!("/ws/v1/node/containers/{}/logs/{}", self.id, channel.file_name()))
                .await?;
            let status = response.status();
            let framed = axum::body::to_bytes(response.into_body(), MAX_STOCK_LOG_BYTES).await?;
            lines
                .push(
                    channel,
                    unframe(&framed)
                        .ok_or_else(|| format!("its node answered {status}, and no log"))?,
                )
                .await;
        }
        Ok(())
    }
}

fn unframe(framed: &[u8]) -> Option<&[u8]> {
    let (file_bytes, header_bytes) = creel_logs::Frame::read_header(framed)?;
    framed[header_bytes..].get(..file_bytes.try_into().ok()?)
}
