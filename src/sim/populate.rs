//! The sample world of `fleetgate sim` and `fleetgate demo`.

use std::time::Duration;

use chrono::TimeDelta;

use super::{GroupSpec, ImageSpec, Launches, Provider, ReservationSpec, Sim};

/// Every sample group has this tag, set to `true`.
pub const DISCOVERY_TAG: &str = "k8s.io/cluster-autoscaler/enabled";
/// The alias parameters exist for this version of Kubernetes.
pub const KUBERNETES_VERSION: &str = "1.33";

/// The provider, name, instance type, size and maximum of each group.
const GROUPS: [(Provider, &str, &str, u32, u32); 10] = [
    (Provider::Aws, "workers", "m5.large", 6, 30),
    (Provider::Aws, "web", "c5.xlarge", 8, 24),
    (Provider::Aws, "batch-arm", "m6g.large", 3, 20),
    (Provider::Aws, "gpu", "g4dn.xlarge", 2, 8),
    (Provider::Tencent, "workers", "S5.MEDIUM8", 5, 20),
    (Provider::Tencent, "games", "S5.LARGE16", 4, 16),
    (Provider::Tencent, "standby", "S5.MEDIUM4", 3, 10),
    (Provider::Oci, "workers", "VM.Standard.E4.Flex", 4, 20),
    (Provider::Oci, "ampere", "VM.Standard.A1.Flex", 3, 12),
    (Provider::Oci, "analytics", "VM.Standard2.4", 2, 10),
];

impl Sim {
    /// Adds `instances` seeded instances, and sample groups, reservations, images and alias parameters.
    /// The nodes of the AWS groups are further instances.
    pub fn populate(&self, instances: usize) {
        self.ec2().seed(instances);
        self.populate_groups();
        self.populate_reservations();
        self.populate_images();
    }

    fn populate_groups(&self) {
        for (provider, name, instance_type, size, max_size) in GROUPS {
            let mut spec = GroupSpec {
                instance_type: Some(instance_type.to_owned()),
                labels: [("pool".to_owned(), name.to_owned())].into(),
                launch_delay: Duration::from_secs(3),
                boot_delay: Duration::from_secs(5),
                terminate_delay: Duration::from_secs(6),
                ..GroupSpec::sized(size).named(name).bounds(1, max_size).tag(DISCOVERY_TAG, "true")
            };
            // A key with a dot names a defined tag on OCI.
            spec.defined_tags = spec.tags.clone();
            match name {
                "gpu" => {
                    spec.taints.insert("nvidia.com/gpu".into(), "true:NoSchedule".into());
                    spec.launch_delay = Duration::ZERO;
                    spec.launches = Launches::Fail(format!(
                        "We currently do not have sufficient {instance_type} capacity in the Availability Zone you \
                         requested (us-east-1a). Launching EC2 instance failed."
                    ));
                }
                "standby" => spec.scaling_mode = Some("WAKE_UP_STOPPED_SCALING".into()),
                _ => {}
            }
            let fails = spec.launches != Launches::Deliver;
            let id = self.groups().create(provider, spec);
            if fails {
                self.groups().set_desired(&id, size + 2);
            }
        }
    }

    fn populate_reservations(&self) {
        let reservation = |instance_type: &str, zone: &str, team, total, available| ReservationSpec {
            instance_type: instance_type.to_owned(),
            zone: zone.to_owned(),
            ..ReservationSpec::sized(total, available).tag("team", team)
        };
        self.ec2().add_reservation(reservation("m5.large", "us-east-1a", "web", 40, 28));
        self.ec2().add_reservation(reservation("c5.2xlarge", "us-east-1b", "data", 24, 15));
        self.ec2().add_reservation(reservation("g4dn.xlarge", "us-east-1c", "ml", 12, 9));
        self.ec2().add_reservation(ReservationSpec {
            reservation_type: Some("capacity-block".into()),
            instance_match_criteria: "targeted".into(),
            end_date: Some(self.state.clock.now() + TimeDelta::days(7)),
            ..reservation("p4d.24xlarge", "us-east-1a", "ml", 4, 0)
        });
        // The one that the API's examples name.
        self.ec2().add_reservation(ReservationSpec {
            id: Some("cr-0123456789abcdef0".into()),
            ..reservation("r5.large", "us-east-1b", "batch", 30, 24)
        });
    }

    fn populate_images(&self) {
        let now = self.state.clock.now();
        let image = |name: &str, owner: &str, architecture: &str, age_days| ImageSpec {
            owner: owner.to_owned(),
            architecture: architecture.to_owned(),
            created_at: now - TimeDelta::days(age_days),
            deprecated_at: (age_days > 365).then(|| now - TimeDelta::days(age_days - 365)),
            ..ImageSpec::named(name)
        };
        for (release, architecture, age) in [(1, "x86_64", 400), (2, "x86_64", 60), (3, "x86_64", 9), (3, "arm64", 9)] {
            let name = format!("golden-{architecture}-v{release}");
            let id = self.ec2().add_image(image(&name, "self", architecture, age).tag("family", "golden"));
            self.ssm().put(&format!("/images/golden/{architecture}"), &id);
        }
        self.ec2().add_image(image("golden-x86_64-v4", "999988887777", "x86_64", 1));

        let publish = |name: &str, architecture, paths: [String; 2]| {
            let id = self.ec2().add_image(image(name, "amazon", architecture, 14));
            paths.iter().for_each(|path| self.ssm().put(&format!("/aws/service/{path}/image_id"), &id));
        };
        for (architecture, variant) in [
            ("x86_64", "standard"),
            ("x86_64", "nvidia"),
            ("x86_64", "neuron"),
            ("arm64", "standard"),
            ("arm64", "nvidia"),
        ] {
            let name = format!("amazon-eks-node-al2023-{architecture}-{variant}-{KUBERNETES_VERSION}-v20250715");
            let folder = format!("eks/optimized-ami/{KUBERNETES_VERSION}/amazon-linux-2023/{architecture}/{variant}");
            publish(&name, architecture, ["recommended", &name].map(|leaf| format!("{folder}/{leaf}")));
        }
        for (architecture, variant) in [("x86_64", ""), ("x86_64", "-nvidia"), ("arm64", ""), ("arm64", "-nvidia")] {
            let flavour = format!("aws-k8s-{KUBERNETES_VERSION}{variant}");
            let paths = ["latest", "1.42.0"].map(|version| format!("bottlerocket/{flavour}/{architecture}/{version}"));
            publish(&format!("bottlerocket-{flavour}-{architecture}-v1.42.0"), architecture, paths);
        }
    }
}
