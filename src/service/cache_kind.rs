//! The parts of a cloud's cache that can be invalidated apart.

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, utoipa::ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CacheKind {
    Instances,
    NodeGroups,
    TargetSizes,
    Templates,
    Reservations,
    Images,
}
