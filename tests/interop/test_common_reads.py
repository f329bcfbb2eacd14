"""The reads that a new user of the AWS CLI tries first work on `/ec2` with default settings."""

import json

from awscli.clidriver import create_clidriver

READS = [
    "describe-account-attributes",
    "describe-addresses",
    "describe-availability-zones",
    "describe-images --owners self",
    "describe-instance-status",
    "describe-instance-type-offerings --filters Name=instance-type,Values=m5.large",
    "describe-instance-types --instance-types m5.large",
    "describe-instances",
    "describe-internet-gateways",
    "describe-key-pairs",
    "describe-launch-templates",
    "describe-nat-gateways",
    "describe-network-interfaces",
    "describe-route-tables",
    "describe-security-groups",
    "describe-snapshots --owner-ids self",
    "describe-subnets",
    "describe-volumes",
    "describe-vpcs",
]


def test_the_common_reads_give_what_the_cloud_gives(moto, serve, capsys):
    gateway = serve(moto)
    # In this process, since the CLI takes a second to start.
    cli = create_clidriver()

    def run(endpoint, command):
        status = cli.main(["--endpoint-url", endpoint, "--output", "json", "ec2", *command.split()])
        output = capsys.readouterr()
        assert status == 0, (command, output.err)
        return json.loads(output.out)

    run(moto.url, "run-instances --image-id ami-0123456789abcdef0")
    for command in READS:
        assert run(f"{gateway.url}/ec2", command) == run(moto.url, command), command
