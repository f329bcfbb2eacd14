"""Instances that the AWS CLI makes in moto come back through the gateway with the values that the CLI shows."""

from datetime import datetime

from conftest import aws


def test_rest_shows_what_the_cli_shows(moto, serve):
    tags = 'ResourceType=instance,Tags=[{Key=team,Value=web},{Key=Name,Value="é <&> 1"}]'
    image = aws(moto.url, "ec2", "describe-images", "--owners", "amazon")["Images"][0]["ImageId"]
    run = ("ec2", "run-instances", "--image-id", image, "--security-groups", "default")
    aws(moto.url, *run, "--count", "3", "--instance-type", "m5.large", "--tag-specifications", tags)
    stopped = aws(moto.url, *run, "--instance-type", "t3.micro")["Instances"][0]["InstanceId"]
    aws(moto.url, "ec2", "stop-instances", "--instance-ids", stopped)
    gateway = serve(moto)

    reservations = aws(moto.url, "ec2", "describe-instances")["Reservations"]
    shown = [(reservation, instance) for reservation in reservations for instance in reservation["Instances"]]
    assert len(shown) == 4
    for reservation, instance in shown:
        got = gateway.ok("GET", f"/v1/clouds/aws/instances/{instance['InstanceId']}")
        expected = {
            "id": instance["InstanceId"],
            "state": instance["State"]["Name"],
            "instance_type": instance["InstanceType"],
            "zone": instance["Placement"]["AvailabilityZone"],
            "image_id": instance["ImageId"],
            "architecture": instance["Architecture"],
            "private_ip": instance["PrivateIpAddress"],
            "public_ip": instance.get("PublicIpAddress"),
            "private_dns_name": instance["PrivateDnsName"],
            "vpc_id": instance["VpcId"],
            "subnet_id": instance["SubnetId"],
            "tags": {tag["Key"]: tag["Value"] for tag in instance.get("Tags", [])},
            "security_groups": [{"id": g["GroupId"], "name": g["GroupName"]} for g in instance["SecurityGroups"]],
            "reservation_id": reservation["ReservationId"],
            "owner_id": reservation["OwnerId"],
        }
        assert {name: got[name] for name in expected} == expected
        assert datetime.fromisoformat(got["launch_time"]) == datetime.fromisoformat(instance["LaunchTime"])
        assert [n["id"] for n in got["network_interfaces"]] == [
            n["NetworkInterfaceId"] for n in instance["NetworkInterfaces"]
        ]
        assert [d["volume_id"] for d in got["block_devices"]] == [
            d["Ebs"]["VolumeId"] for d in instance["BlockDeviceMappings"]
        ]

    web = gateway.ok("GET", "/v1/clouds/aws/instances?filter=tag:team=web&filter=instance-state-name=running")
    assert len(web["items"]) == 3

    # moto names only one unknown id of several, and fails on a repeated one.
    unknown = [f"i-f{n:016x}" for n in range(3)]
    search = {"ids": [*unknown, stopped, stopped]}
    found = gateway.ok("POST", "/v1/clouds/aws/instances/search", search, headers={"Cache-Control": "no-cache"})
    assert ([item["state"] for item in found["items"]], found["missing"]) == (["stopped"], unknown)
