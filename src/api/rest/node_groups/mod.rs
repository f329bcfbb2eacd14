//! Routes of node groups.

mod admin;
mod reads;
mod writes;

use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::AppState;

pub fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(reads::list_node_groups))
        .routes(routes!(reads::get_node_group))
        .routes(routes!(reads::list_nodes))
        .routes(routes!(reads::get_node_template))
        .routes(routes!(reads::get_node_group_of_instance))
        .routes(routes!(reads::get_target_size, writes::set_target_size))
        .routes(routes!(writes::increase_node_group))
        .routes(routes!(writes::decrease_target_size))
        .routes(routes!(writes::remove_nodes))
        .routes(routes!(admin::get_registration, admin::register_node_group, admin::unregister_node_group))
        .routes(routes!(admin::refresh_node_group))
        .routes(routes!(admin::get_resource_limits, admin::set_resource_limits))
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it only describes the segment that handlers read by name")]
struct GroupPath {
    /// The group's name on AWS, its `asg-` id on Tencent Cloud, its OCID on OCI. Percent-encoded.
    #[param(example = "workers", min_length = 1)]
    id: String,
}
