//! Aliases: `family@version` stands for the public SSM parameters under which AWS publishes that
//! family's images.

use std::fmt;

use super::Variant::{self, Neuron, Nvidia, Standard};
use crate::model::selection::{AliasError, SelectorError, TermError};

const MAX_ALIAS_CHARS: usize = 30;
const LATEST: &str = "latest";
const FIRST_WITHOUT_AL2: KubernetesVersion = KubernetesVersion(1, 33);
const FIRST_WITH_WINDOWS_2025: KubernetesVersion = KubernetesVersion(1, 35);

/// Major and minor, which is all that the parameters' names hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KubernetesVersion(u16, u16);

impl KubernetesVersion {
    /// Also takes what `kubectl version` prints, such as `v1.32.3-eks-bc803b4`.
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        let number = |part: &str| part.parse().ok().filter(|_| is_digits(part));
        let trimmed = text.trim();
        let mut parts = trimmed.strip_prefix('v').unwrap_or(trimmed).splitn(3, '.');
        let major = parts.next().and_then(number);
        let minor = parts.next().and_then(number);
        let patch_is_plausible =
            parts.next().is_none_or(|patch| patch.len() <= 40 && patch.starts_with(|c: char| c.is_ascii_digit()));
        match (major, minor) {
            (Some(major), Some(minor)) if patch_is_plausible => Ok(Self(major, minor)),
            _ => Err(SelectorError::KubernetesVersion(text.to_owned())),
        }
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// What is needed to say why an alias has no images. It omits the release, which has several spellings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Alias {
    pub family: String,
    pub is_pinned: bool,
    pub kubernetes: KubernetesVersion,
}

impl Alias {
    /// `None` only where [`parameters`] fails.
    pub(super) fn of(alias: &str, kubernetes: Option<KubernetesVersion>) -> Option<Self> {
        let (family, version) = alias.trim().split_once('@')?;
        Some(Self { family: family.to_owned(), is_pinned: version != LATEST, kubernetes: kubernetes? })
    }
}

type Parameters = Vec<(String, Variant)>;

/// Each parameter's name with a variant that its image serves. A name comes once for each variant.
pub fn parameters(alias: &str, kubernetes: Option<KubernetesVersion>) -> Result<Parameters, TermError> {
    let alias = alias.trim();
    let paths = paths(alias, kubernetes).map_err(|cause| TermError::Alias { alias: alias.to_owned(), cause })?;
    Ok(paths.into_iter().map(|(path, variant)| (format!("/aws/service/{path}/image_id"), variant)).collect())
}

fn paths(alias: &str, kubernetes: Option<KubernetesVersion>) -> Result<Parameters, AliasError> {
    if alias.chars().count() > MAX_ALIAS_CHARS {
        return Err(AliasError::TooLong { max_chars: MAX_ALIAS_CHARS });
    }
    let (family, version) = match alias.split_once('@') {
        Some((_, version)) if version.contains('@') => {
            return Err(AliasError::SeveralVersions);
        }
        Some((family, version)) if !version.is_empty() => (family, version),
        _ => return Err(AliasError::NoVersion),
    };
    let expand = match family {
        "al2" => al2,
        "al2023" => al2023,
        "bottlerocket" => bottlerocket,
        "windows2019" => |version: &str, k8s| windows("2019", "10.0.17763", version, k8s),
        "windows2022" => |version: &str, k8s| windows("2022", "10.0.20348", version, k8s),
        "windows2025" => windows2025,
        _ => return Err(AliasError::UnknownFamily),
    };
    expand(version, kubernetes.ok_or(AliasError::NoKubernetesVersion)?)
}

fn al2(version: &str, k8s: KubernetesVersion) -> Result<Parameters, AliasError> {
    if k8s >= FIRST_WITHOUT_AL2 {
        return Err(AliasError::Discontinued { since: FIRST_WITHOUT_AL2.to_string() });
    }
    let path = |(flavour, variant)| {
        let release = amazon_release(&format!("amazon-eks{flavour}-node-{k8s}"), version)?;
        Ok((format!("eks/optimized-ami/{k8s}/amazon-linux-2{flavour}/{release}"), variant))
    };
    [("", Standard), ("-arm64", Standard), ("-gpu", Nvidia), ("-gpu", Neuron)].into_iter().map(path).collect()
}

fn al2023(version: &str, k8s: KubernetesVersion) -> Result<Parameters, AliasError> {
    let path = |(arch, flavour, variant)| {
        let release = amazon_release(&format!("amazon-eks-node-al2023-{arch}-{flavour}-{k8s}"), version)?;
        Ok((format!("eks/optimized-ami/{k8s}/amazon-linux-2023/{arch}/{flavour}/{release}"), variant))
    };
    let builds = [
        ("x86_64", "standard", Standard),
        ("x86_64", "nvidia", Nvidia),
        ("x86_64", "neuron", Neuron),
        ("arm64", "standard", Standard),
        ("arm64", "nvidia", Nvidia),
    ];
    builds.into_iter().map(path).collect()
}

fn amazon_release(stem: &str, version: &str) -> Result<String, AliasError> {
    match version {
        LATEST => Ok("recommended".into()),
        pin if pin.strip_prefix('v').is_some_and(is_digits) => Ok(format!("{stem}-{pin}")),
        _ => Err(AliasError::Release { example: "v20240625" }),
    }
}

fn bottlerocket(version: &str, k8s: KubernetesVersion) -> Result<Parameters, AliasError> {
    let release = version.strip_prefix('v').unwrap_or(version);
    // A release may carry its commit: 1.20.0-fcf71a47.
    let (number, commit) = release.split_once('-').unwrap_or((release, ""));
    let is_release = number.split('.').all(is_digits) && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
    if version != LATEST && !is_release {
        return Err(AliasError::Release { example: "v1.20.0" });
    }
    let builds = [
        ("", "x86_64", Standard),
        ("", "x86_64", Neuron),
        ("", "arm64", Standard),
        ("-nvidia", "x86_64", Nvidia),
        ("-nvidia", "arm64", Nvidia),
    ];
    let path = |(flavour, arch, variant)| (format!("bottlerocket/aws-k8s-{k8s}{flavour}/{arch}/{release}"), variant);
    Ok(builds.map(path).into())
}

fn windows2025(version: &str, k8s: KubernetesVersion) -> Result<Parameters, AliasError> {
    if k8s < FIRST_WITH_WINDOWS_2025 {
        return Err(AliasError::KubernetesTooOld { since: FIRST_WITH_WINDOWS_2025.to_string() });
    }
    windows("2025", "10.0.26100", version, k8s)
}

fn windows(year: &str, build: &'static str, version: &str, k8s: KubernetesVersion) -> Result<Parameters, AliasError> {
    if version != LATEST {
        return Err(AliasError::PinnedWindows);
    }
    let path = format!("ami-windows-latest/Windows_Server-{year}-English-Core-EKS_Optimized-{k8s}");
    Ok(vec![(path, Variant::Windows { build })])
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
