//! Cluster Autoscaler's `externalgrpc` provider.

mod deadline;
mod messages;
mod options;
mod reads;
mod status;
mod template_node;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::{Response, StatusCode};
use prost::Message;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic_prost::ProstCodec;
use tower_http::timeout::DeadlineBody;

use super::access::Access;
use super::{AppState, current_request, http_status};
use crate::config::{AutoscalerSettings, Role};
use crate::error::{Code, Error};
use crate::service::CloudInUse;
use crate::service::author::{Author, CallerDeadline};
use crate::service::node_groups::autoscaler::Autoscaler;

const SERVICE: &str = "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/";
/// A read holds at most one node, whose annotations Kubernetes keeps within 256 KiB.
const MAX_READ_BYTES: usize = 512 * 1024;
const MAX_WRITE_BYTES: usize = 4 * 1024 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// Of one autoscaler. Counted apart, so that slow writes never keep its reads out.
const MAX_READS: usize = 128;
const MAX_WRITES: usize = 64;

/// The door of one autoscaler. The listener has found out that a connection is this one's.
pub struct Door {
    state: AppState,
    name: String,
    cloud: String,
    reads: Semaphore,
    writes: Semaphore,
}

/// One call's caller and its autoscaler, as the settings have them now.
struct Admitted {
    access: Access,
    autoscaler: Arc<Autoscaler>,
    _cloud: CloudInUse,
}

pub struct Reply {
    pub response: Response<Body>,
    /// What the REST API would answer, so that the log and the counters mean the same on every door.
    pub status: StatusCode,
}

impl Reply {
    pub fn refusal(error: &Error) -> Self {
        current_request::note_error(error);
        Self { response: status::status_of(error).into_http(), status: http_status::status_of(error.code) }
    }
}

/// An RPC that is not known here may be a write to a replica of a later release.
pub fn is_read(path: &str) -> bool {
    let reads = [
        "Refresh",
        "Cleanup",
        "NodeGroups",
        "NodeGroupForNode",
        "GPULabel",
        "GetAvailableGPUTypes",
        "NodeGroupTargetSize",
        "NodeGroupNodes",
        "NodeGroupTemplateNodeInfo",
        "NodeGroupGetOptions",
    ];
    path.strip_prefix(SERVICE).is_some_and(|method| reads.contains(&method))
}

impl Door {
    pub fn new(state: &AppState, autoscaler: &AutoscalerSettings) -> Self {
        Self {
            state: state.clone(),
            name: autoscaler.name.clone(),
            cloud: autoscaler.cloud.clone(),
            reads: Semaphore::new(MAX_READS),
            writes: Semaphore::new(MAX_WRITES),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn cloud(&self) -> &str {
        &self.cloud
    }

    /// `waited` is how much of the caller's time has passed before the request got here.
    pub async fn answer(&self, request: Request, waited: Duration) -> Reply {
        let uri = request.uri().clone();
        let method = uri.path().strip_prefix(SERVICE);
        method.inspect(|method| current_request::note_route((*method).to_owned()));
        let answered = match method.unwrap_or_default() {
            // The gateway refreshes by itself, and other autoscalers still need it.
            "Refresh" | "Cleanup" => self.read(request, |_, ()| Ok(())).await,
            "NodeGroups" => self.read(request, reads::node_groups).await,
            "NodeGroupForNode" => self.read(request, reads::group_for_node).await,
            "GPULabel" => self.read(request, reads::gpu_label).await,
            "GetAvailableGPUTypes" => self.read(request, reads::gpu_types).await,
            "NodeGroupTargetSize" => self.read(request, reads::target_size).await,
            "NodeGroupNodes" => self.read(request, reads::instances).await,
            "NodeGroupTemplateNodeInfo" => self.read(request, reads::template).await,
            "NodeGroupGetOptions" => self.read(request, reads::options).await,
            "NodeGroupIncreaseSize" => self.write(request, waited, writes::increase).await,
            "NodeGroupDecreaseTargetSize" => self.write(request, waited, writes::decrease_target).await,
            "NodeGroupDeleteNodes" => self.write(request, waited, writes::delete_nodes).await,
            "PricingNodePrice" | "PricingPodPrice" => self.unimplemented("the gateway knows no prices").await,
            _ => self.unimplemented("this port serves only Cluster Autoscaler's `externalgrpc` provider").await,
        };
        answered.unwrap_or_else(|error| Reply::refusal(&error))
    }

    async fn read<In, Out>(
        &self,
        request: Request,
        handler: fn(&Autoscaler, In) -> Result<Out, Error>,
    ) -> Result<Reply, Error>
    where
        In: Message + Default + 'static,
        Out: Message + 'static,
    {
        let admitted = self.admit(Role::Read).await?;
        let _permit = self.reads.try_acquire().map_err(|_| too_many(MAX_READS, "reads"))?;
        admitted.autoscaler.begin_call().await;
        Ok(unary(request, MAX_READ_BYTES, |message| std::future::ready(handler(&admitted.autoscaler, message))).await)
    }

    async fn write<In, Write>(
        &self,
        request: Request,
        waited: Duration,
        handler: fn(Arc<Autoscaler>, Author, In) -> Write,
    ) -> Result<Reply, Error>
    where
        In: Message + Default + 'static,
        Write: Future<Output = Result<(), Error>>,
    {
        // Taken first, since the caller's time also runs while its cloud is being restarted.
        let at = deadline::of(request.headers(), waited);
        let admitted = self.admit(Role::Write).await?;
        let _permit = self.writes.try_acquire().map_err(|_| too_many(MAX_WRITES, "writes"))?;
        let left = CancellationToken::new();
        // This future is dropped when the caller cancels its request or its connection ends.
        let _on_leaving = left.clone().drop_guard();
        let deadline = Some(CallerDeadline { at: at?, left });
        let author = Author { deadline, ..admitted.access.plain_author() };
        admitted.autoscaler.begin_call().await;
        Ok(unary(request, MAX_WRITE_BYTES, |message| handler(admitted.autoscaler.clone(), author.clone(), message))
            .await)
    }

    async fn unimplemented(&self, detail: &str) -> Result<Reply, Error> {
        self.admit(Role::Read).await?;
        Err(Error::new(Code::MethodNotAllowed, detail))
    }

    async fn admit(&self, needed: Role) -> Result<Admitted, Error> {
        let not_served = || Error::new(Code::Forbidden, format!("the autoscaler `{}` is not served now", self.name));
        let caller = self.state.auth.callers().autoscaler(&self.name).cloned().ok_or_else(not_served)?;
        let access = Access::admit(&self.state, caller, needed)?;
        let cloud = access.use_cloud(&self.cloud).await?;
        let autoscaler = cloud.node_groups.autoscaler(&self.name).ok_or_else(not_served)?;
        Ok(Admitted { access, autoscaler, _cloud: cloud })
    }
}

/// Decodes the request's one message, and encodes what `handler` makes of it.
async fn unary<In, Out, Handle>(request: Request, max_bytes: usize, handler: impl Fn(In) -> Handle) -> Reply
where
    In: Message + Default + 'static,
    Out: Message + 'static,
    Handle: Future<Output = Result<Out, Error>>,
{
    let service = tower::service_fn(|request: tonic::Request<In>| {
        let handling = handler(request.into_inner());
        async move {
            handling.await.map(tonic::Response::new).map_err(|error| {
                current_request::note_error(&error);
                let mut status = status::status_of(&error);
                status.set_source(Arc::new(error));
                status
            })
        }
    });
    let request = request.map(|body| DeadlineBody::new(BODY_TIMEOUT, body));
    let mut grpc = Grpc::new(ProstCodec::<Out, In>::default()).max_decoding_message_size(max_bytes);
    let response = grpc.unary(service, request).await;
    let status = response.extensions().get::<Status>().map_or(StatusCode::OK, as_http);
    Reply { response, status }
}

/// A status that holds no error of ours is tonic's refusal of a message that it could not decode.
fn as_http(status: &Status) -> StatusCode {
    match std::error::Error::source(status).and_then(|source| source.downcast_ref::<Error>()) {
        Some(error) => http_status::status_of(error.code),
        None => {
            current_request::note_error_code("invalid-request");
            StatusCode::BAD_REQUEST
        }
    }
}

fn too_many(limit: usize, what: &str) -> Error {
    Error::new(Code::Overloaded, format!("this autoscaler has {limit} {what} in progress; slow down"))
}
