"""The CloudFormation template passes cfn-lint and deploys to moto, whose queue the gateway then reads."""

import json
import subprocess

from conftest import ROOT, TOOLS, aws, eventually

TEMPLATE = ROOT / "docs/events.cloudformation.yaml"


def test_cfn_lint_accepts_the_template():
    done = subprocess.run([TOOLS / "cfn-lint", TEMPLATE], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_event_passes_the_templates_rule_and_queue_and_changes_a_listing(moto, serve):
    stack = ("--stack-name", "fleetgate-events")
    template = ("--template-body", f"file://{TEMPLATE}", "--capabilities", "CAPABILITY_IAM")
    aws(moto.url, "cloudformation", "create-stack", *stack, *template)
    outputs = aws(moto.url, "cloudformation", "describe-stacks", *stack)["Stacks"][0]["Outputs"]
    queue = next(output["OutputValue"] for output in outputs if output["OutputKey"] == "QueueUrl")
    # Only the path names the queue, so the host can be a reserved name.
    queue = "https://sqs.invalid/" + "/".join(queue.split("/")[-2:])

    image = aws(moto.url, "ec2", "describe-images", "--owners", "amazon")["Images"][0]["ImageId"]
    instance = aws(moto.url, "ec2", "run-instances", "--image-id", image)["Instances"][0]["InstanceId"]
    gateway = serve(moto, f'events_queue = "{queue}"\ninventory = "1h"')

    def state():
        return gateway.ok("GET", "/v1/clouds/aws/instances")["items"][0]["state"]

    assert state() == "running"
    aws(moto.url, "ec2", "stop-instances", "--instance-ids", instance)
    assert state() == "running"

    # moto's EC2 sends no events to a queue.
    detail = json.dumps({"instance-id": instance, "state": "stopped"})
    event = {"Source": "aws.ec2", "DetailType": "EC2 Instance State-change Notification", "Detail": detail}
    aws(moto.url, "events", "put-events", "--entries", json.dumps([event]))
    aws(moto.url, "sqs", "send-message", "--queue-url", queue, "--message-body", "junk")
    eventually(lambda: state() == "stopped")

    def is_empty():
        counts = aws(moto.url, "sqs", "get-queue-attributes", "--queue-url", queue, "--attribute-names", "All")
        return all(counts["Attributes"][f"ApproximateNumberOfMessages{kind}"] == "0" for kind in ("", "NotVisible"))

    eventually(is_empty)
    events = gateway.ok("GET", "/v1/stats")["clouds"][0]["events"]
    assert (events["state"], events["used"], events["unreadable"], events["last_error"]) == ("healthy", 1, 1, None)
