//! Routes of operations.

mod once;

use utoipa_axum::router::OpenApiRouter;

pub use self::once::Written;
use super::AppState;

pub fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
}
