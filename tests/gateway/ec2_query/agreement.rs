//! The gateway's filters against the simulator's, which were written apart.

use fastrand::Rng;
use fleetgate::sim::InstanceSpec;

use super::*;

/// Each filter that the gateway evaluates, and the element whose values it tests.
const FILTERS: [(&str, &str); 23] = [
    ("instance-id", "instanceId"),
    ("instance-state-name", "name"),
    ("instance-type", "instanceType"),
    ("instance-lifecycle", "instanceLifecycle"),
    ("availability-zone", "availabilityZone"),
    ("vpc-id", "vpcId"),
    ("subnet-id", "subnetId"),
    ("image-id", "imageId"),
    ("architecture", "architecture"),
    ("private-ip-address", "privateIpAddress"),
    ("network-interface.addresses.private-ip-address", "privateIpAddress"),
    ("ip-address", "ipAddress"),
    ("private-dns-name", "privateDnsName"),
    ("dns-name", "dnsName"),
    ("instance.group-id", "groupId"),
    ("instance.group-name", "groupName"),
    ("capacity-reservation-id", "capacityReservationId"),
    ("reservation-id", "reservationId"),
    ("owner-id", "ownerId"),
    ("tag-key", "key"),
    ("tag:team", "value"),
    ("tag:odd", "value"),
    ("tag:Odd", "value"),
];

/// A pattern near `value`: itself, or with parts replaced by wildcards, dropped or in another case.
fn pattern_near(value: &str, random: &mut Rng) -> String {
    let mut parts: Vec<String> =
        value.chars().map(|c| if "*?\\".contains(c) { format!("\\{c}") } else { c.into() }).collect();
    for _ in 0..random.usize(..3) {
        let start = random.usize(..=parts.len());
        let (replacement, longest) = [("*", 20), ("*", 20), ("?", 1), ("?", 2), ("", 1), ("A", 1)][random.usize(..6)];
        let end = (start + random.usize(..=longest)).min(parts.len());
        parts.splice(start..end, [replacement.to_owned()]);
    }
    parts.concat()
}

#[tokio::test]
async fn local_filtering_agrees_with_the_simulator() {
    let mut random = Rng::with_seed(7);
    let setup = Setup::new().await.aws("inventory = \"1000s\"\nbudget = { rate = 1000, burst = 1000 }");
    setup.sim.ec2().seed(30);
    for n in 0..20 {
        let value: String =
            (0..random.usize(..4)).filter_map(|_| random.choice(['a', 'A', '*', '?', '\\', 'é', ',', ' '])).collect();
        let spec = InstanceSpec {
            public: n % 2 == 0,
            second_interface: n % 3 == 0,
            lifecycle: (n % 4 == 0).then(|| "spot".into()),
            capacity_reservation_id: (n % 5 == 0).then(|| format!("cr-{n:08}")),
            ..Default::default()
        };
        setup.sim.ec2().launch(spec.tag(["odd", "Odd"][n % 2], &value));
    }
    let app = setup.start().await;
    let fleet = ec2(&app, DESCRIBE).await;
    let pools = FILTERS.map(|(_, element)| texts(&fleet, element));

    let cases = 1000;
    let mut selective = 0;
    let mut forwarded = 0;
    for _ in 0..cases {
        let mut form = form_urlencoded::Serializer::new(String::new());
        for n in 1..=[1, 1, 1, 2, 3][random.usize(..5)] {
            let choice = random.usize(..FILTERS.len());
            form.append_pair(&format!("Filter.{n}.Name"), FILTERS[choice].0);
            for m in 1..=random.usize(1..4) {
                let value = &pools[choice][random.usize(..pools[choice].len())];
                form.append_pair(&format!("Filter.{n}.Value.{m}"), &pattern_near(value, &mut random));
            }
        }
        let form = format!("DescribeInstances&{}", form.finish());
        let ids = |reply: Reply| {
            assert_eq!(reply.status, 200, "{form}: {}", reply.text);
            std::collections::BTreeSet::from_iter(texts(&reply, "instanceId"))
        };
        let expected = ids(direct(&app, &form).await);
        let calls = app.sim.calls(DESCRIBE);
        assert_eq!(ids(ec2(&app, &form).await), expected, "{form}");
        forwarded += app.sim.calls(DESCRIBE) - calls;
        selective += usize::from((1..50).contains(&expected.len()));
    }
    assert!(selective > cases / 4 && forwarded < cases / 10, "{selective} selected some; {forwarded} went to EC2");
}
