//! The size of the disk that holds a node's pods, where a launch leaves no doubt of it.

use crate::model::node_group::boot_script;

/// The image names its root device, and these are the names that images use.
const ROOT_DEVICES: [&str; 2] = ["/dev/xvda", "/dev/sda1"];

/// A block device mapping that attaches something.
pub struct Disk<'a> {
    pub device: Option<&'a str>,
    pub size_gib: Option<i32>,
}

/// With a second disk, the boot script may move the kubelet there.
pub fn root_gib(disks: &[Disk], user_data: &str) -> Option<u32> {
    let [Disk { device: Some(device), size_gib: Some(size) }] = disks else { return None };
    let holds_pods = ROOT_DEVICES.contains(device) && !is_bottlerocket(user_data);
    u32::try_from(*size).ok().filter(|size| holds_pods && *size > 0)
}

/// Its image brings a second disk for pods, and it is set up by TOML in place of a script.
fn is_bottlerocket(user_data: &str) -> bool {
    let is_setting = |line: &str| line.trim_start().trim_start_matches('[').starts_with("settings.");
    boot_script(user_data).is_ok_and(|script| script.lines().any(is_setting))
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    #[test]
    fn only_a_lone_root_disk_gives_a_size() {
        let disk = |device, size_gib| Disk { device: Some(device), size_gib };
        assert_eq!(root_gib(&[disk("/dev/xvda", Some(80))], ""), Some(80));
        assert_eq!(root_gib(&[disk("/dev/sda1", Some(80))], ""), Some(80));
        for disks in [
            vec![],
            vec![disk("/dev/xvda", None)],
            vec![disk("/dev/xvda", Some(0))],
            vec![disk("/dev/xvdb", Some(80))],
            vec![disk("/dev/xvda", Some(4)), disk("/dev/xvdb", Some(80))],
        ] {
            assert_eq!(root_gib(&disks, ""), None);
        }
        let settings = BASE64_STANDARD.encode("[settings.kubernetes]\ncluster-name = \"blue\"");
        assert_eq!(root_gib(&[disk("/dev/xvda", Some(4))], &settings), None);
    }
}
