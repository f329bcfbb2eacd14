//! Aliases: `family@version` stands for the public SSM parameters under which AWS publishes that family's images.

use std::fmt;

use super::Variant::{self, Neuron, Nvidia, Standard};
use crate::text::quoted;

const MAX_ALIAS_CHARS: usize = 30;
const LATEST: &str = "latest";
const FIRST_WITHOUT_AL2: KubernetesVersion = KubernetesVersion(1, 33);
const FIRST_WITH_WINDOWS_2025: KubernetesVersion = KubernetesVersion(1, 35);

/// Major and minor, which is all that the parameters' names hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KubernetesVersion(u16, u16);

impl KubernetesVersion {
    /// Also takes what `kubectl version` prints, such as `v1.32.3-eks-bc803b4`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let number = |part: &str| part.parse().ok().filter(|_| is_digits(part));
        let trimmed = text.trim();
        let mut parts = trimmed.strip_prefix('v').unwrap_or(trimmed).splitn(3, '.');
        let (major, minor) = (parts.next().and_then(number), parts.next().and_then(number));
        let patch_is_plausible =
            parts.next().is_none_or(|patch| patch.len() <= 40 && patch.starts_with(|c: char| c.is_ascii_digit()));
        let version = major.zip(minor).filter(|_| patch_is_plausible).map(|(major, minor)| Self(major, minor));
        version.ok_or_else(|| format!("`kubernetes_version` is {}; write it like \"1.32\"", quoted(text)))
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

type Parameters = Vec<(String, Variant)>;

/// Each parameter's name with a variant that its image serves. A name comes once for each variant.
pub fn parameters(alias: &str, kubernetes: Option<KubernetesVersion>) -> Result<Parameters, String> {
    let alias = alias.trim();
    let paths = paths(alias, kubernetes).map_err(|cause| format!("alias {} {cause}", quoted(alias)))?;
    Ok(paths.into_iter().map(|(path, variant)| (format!("/aws/service/{path}/image_id"), variant)).collect())
}

fn paths(alias: &str, kubernetes: Option<KubernetesVersion>) -> Result<Parameters, String> {
    if alias.chars().count() > MAX_ALIAS_CHARS {
        return Err(format!("is longer than {MAX_ALIAS_CHARS} characters"));
    }
    let (family, version) = match alias.split_once('@') {
        Some((_, version)) if version.contains('@') => {
            return Err("has more than one `@`; write family@version, such as al2023@latest".into());
        }
        Some((family, version)) if !version.is_empty() => (family, version),
        _ => return Err("has no version; write family@version, such as al2023@latest".into()),
    };
    let expand = match family {
        "al2" => al2,
        "al2023" => al2023,
        "bottlerocket" => bottlerocket,
        "windows2019" => |version: &str, k| windows("2019", "10.0.17763", version, k),
        "windows2022" => |version: &str, k| windows("2022", "10.0.20348", version, k),
        "windows2025" => windows2025,
        _ => {
            let families = "al2, al2023, bottlerocket, windows2019, windows2022 and windows2025";
            return Err(format!("names no known family; the families are {families}"));
        }
    };
    expand(version, kubernetes.ok_or("needs `kubernetes_version`, such as \"1.32\"")?)
}

fn al2(version: &str, k: KubernetesVersion) -> Result<Parameters, String> {
    if k >= FIRST_WITHOUT_AL2 {
        return Err(format!("has no images from Kubernetes {FIRST_WITHOUT_AL2} on; use al2023"));
    }
    let path = |(flavour, variant)| {
        let release = amazon_release(&format!("amazon-eks{flavour}-node-{k}"), version)?;
        Ok((format!("eks/optimized-ami/{k}/amazon-linux-2{flavour}/{release}"), variant))
    };
    [("", Standard), ("-arm64", Standard), ("-gpu", Nvidia), ("-gpu", Neuron)].into_iter().map(path).collect()
}

fn al2023(version: &str, k: KubernetesVersion) -> Result<Parameters, String> {
    let path = |(arch, flavour, variant)| {
        let release = amazon_release(&format!("amazon-eks-node-al2023-{arch}-{flavour}-{k}"), version)?;
        Ok((format!("eks/optimized-ami/{k}/amazon-linux-2023/{arch}/{flavour}/{release}"), variant))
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

fn amazon_release(stem: &str, version: &str) -> Result<String, String> {
    match version {
        LATEST => Ok("recommended".into()),
        pin if pin.strip_prefix('v').is_some_and(is_digits) => Ok(format!("{stem}-{pin}")),
        _ => Err("needs the version `latest` or a release such as v20240625".into()),
    }
}

fn bottlerocket(version: &str, k: KubernetesVersion) -> Result<Parameters, String> {
    let release = version.strip_prefix('v').unwrap_or(version);
    // A release may carry its commit: 1.20.0-fcf71a47.
    let (number, commit) = release.split_once('-').unwrap_or((release, ""));
    if version != LATEST && !(number.split('.').all(is_digits) && commit.bytes().all(|byte| byte.is_ascii_hexdigit())) {
        return Err("needs the version `latest` or a release such as v1.20.0".into());
    }
    let builds = [
        ("", "x86_64", Standard),
        ("", "x86_64", Neuron),
        ("", "arm64", Standard),
        ("-nvidia", "x86_64", Nvidia),
        ("-nvidia", "arm64", Nvidia),
    ];
    let path = |(flavour, arch, variant)| (format!("bottlerocket/aws-k8s-{k}{flavour}/{arch}/{release}"), variant);
    Ok(builds.map(path).into())
}

fn windows2025(version: &str, k: KubernetesVersion) -> Result<Parameters, String> {
    if k < FIRST_WITH_WINDOWS_2025 {
        return Err(format!("needs Kubernetes {FIRST_WITH_WINDOWS_2025} or later"));
    }
    windows("2025", "10.0.26100", version, k)
}

fn windows(year: &str, build: &'static str, version: &str, k: KubernetesVersion) -> Result<Parameters, String> {
    if version != LATEST {
        return Err("cannot be pinned; Windows has only the version `latest`".into());
    }
    let path = format!("ami-windows-latest/Windows_Server-{year}-English-Core-EKS_Optimized-{k}");
    Ok(vec![(path, Variant::Windows { build })])
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
