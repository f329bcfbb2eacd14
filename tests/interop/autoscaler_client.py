"""A client of Cluster Autoscaler's `externalgrpc` service. Its schema is written here, apart from the server's."""

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

SERVICE = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider"

# Each field is "NUMBER NAME TYPE". `[]` makes a list, and `{}` a map from strings.
COMMON = {
    "Empty": "",
    "Id": "1 id string",
    "Resize": "1 delta int32, 2 id string",
    "Removal": "1 nodes []ClusterNode, 2 id string",
    "NodeQuery": "1 node ClusterNode",
    "OptionsQuery": "1 id string, 2 defaults Options",
    "ClusterNode": "1 provider_id string, 2 name string, 3 labels {}string, 4 annotations {}string",
    "Groups": "1 groups []Group",
    "Owner": "1 group Group",
    "Group": "1 id string, 2 min_size int32, 3 max_size int32, 4 debug string",
    "Label": "1 label string",
    "GpuTypes": "1 types {}Any",
    "Any": "1 type_url string, 2 value bytes",
    "Size": "1 size int32",
    "Instances": "1 instances []Instance",
    "Instance": "1 id string, 2 status Status",
    "Status": "1 state int32, 2 error Error",
    "Error": "1 code string, 2 message string, 3 error_class int32",
    "OptionsReply": "1 options Options",
    "Price": "1 price double",
    "Seconds": "1 seconds int64, 2 nanos int32",
    "Node": "1 metadata Metadata, 2 spec Spec, 3 status NodeStatus",
    "Metadata": "1 name string, 11 labels {}string, 12 annotations {}string",
    "Spec": "3 provider_id string, 4 unschedulable bool, 5 taints []Taint",
    "Taint": "1 key string, 2 value string, 3 effect string",
    "NodeStatus": "1 capacity {}Quantity, 2 allocatable {}Quantity",
    "Quantity": "1 text string",
}
THRESHOLDS = "1 utilization double, 2 gpu_utilization double, 6 zero_or_max bool, 7 ignore_daemon_sets bool"
FORMS = {
    # Up to 1.34.1
    "old": {
        "Template": "1 node Node",
        "Options": f"{THRESHOLDS}, 3 unneeded Nanoseconds, 4 unready Nanoseconds, 5 provision Nanoseconds",
        "Nanoseconds": "1 count int64",
        "NodePriceQuery": "1 node ClusterNode, 2 start Seconds, 3 end Seconds",
        "PodPriceQuery": "1 pod Pod, 2 start Seconds, 3 end Seconds",
        "Pod": "1 metadata Metadata",
    },
    # From 1.35
    "new": {
        "Template": "2 node bytes",
        "Options": f"{THRESHOLDS}, 8 unneeded Seconds, 9 unready Seconds, 10 provision Seconds",
        "NodePriceQuery": "1 node ClusterNode, 4 start Seconds, 5 end Seconds",
        "PodPriceQuery": "4 pod bytes, 5 start Seconds, 6 end Seconds",
        "Pod": "1 metadata Metadata",
    },
}
RPCS = {
    "Refresh": ("Empty", "Empty"),
    "Cleanup": ("Empty", "Empty"),
    "NodeGroups": ("Empty", "Groups"),
    "NodeGroupForNode": ("NodeQuery", "Owner"),
    "GPULabel": ("Empty", "Label"),
    "GetAvailableGPUTypes": ("Empty", "GpuTypes"),
    "NodeGroupTargetSize": ("Id", "Size"),
    "NodeGroupIncreaseSize": ("Resize", "Empty"),
    "NodeGroupDecreaseTargetSize": ("Resize", "Empty"),
    "NodeGroupDeleteNodes": ("Removal", "Empty"),
    "NodeGroupNodes": ("Id", "Instances"),
    "NodeGroupTemplateNodeInfo": ("Id", "Template"),
    "NodeGroupGetOptions": ("OptionsQuery", "OptionsReply"),
    "PricingNodePrice": ("NodePriceQuery", "Price"),
    "PricingPodPrice": ("PodPriceQuery", "Price"),
}


def add_field(message, number, name, kind):
    field = message.field.add(number=int(number), name=name)
    field.label = field.LABEL_REPEATED if kind.startswith(("[]", "{}")) else field.LABEL_OPTIONAL
    if kind.startswith("{}"):
        entry = message.nested_type.add(name=f"{name.title()}Entry", options={"map_entry": True})
        add_field(entry, 1, "key", "string")
        add_field(entry, 2, "value", kind[2:])
        kind = entry.name
    kind = kind.removeprefix("[]")
    if kind.islower():
        field.type = getattr(field, f"TYPE_{kind.upper()}")
    else:
        field.type, field.type_name = field.TYPE_MESSAGE, kind


def message_classes(form):
    file = descriptor_pb2.FileDescriptorProto(name=f"{form}.proto", syntax="proto3")
    for name, fields in (COMMON | FORMS[form]).items():
        message = file.message_type.add(name=name)
        for field in filter(None, fields.split(", ")):
            add_field(message, *field.split())
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


class Client:
    """Knows only the fields of one form. `called` holds the RPCs that it has sent."""

    def __init__(self, address, form="new", credentials=None):
        self.form, self.messages, self.called = form, message_classes(form), set()
        # Without this, channels to one address would share a connection, and its back-off.
        options = [("grpc.use_local_subchannel_pool", 1)]
        if credentials:
            self.channel = grpc.secure_channel(address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address, options)

    def __call__(self, rpc, **fields):
        request, reply = (self.messages[name] for name in RPCS[rpc])
        self.called.add(rpc)
        send = self.channel.unary_unary(f"/{SERVICE}/{rpc}", request.SerializeToString, reply.FromString)
        answer = send(request(**fields), timeout=5)
        answer.DiscardUnknownFields()
        return answer

    def duration(self, seconds):
        return {"count": seconds * 10**9} if self.form == "old" else {"seconds": seconds}

    def pod(self, name):
        pod = self.messages["Pod"](metadata={"name": name})
        return pod if self.form == "old" else pod.SerializeToString()

    def groups(self):
        return {group.id: (group.min_size, group.max_size) for group in self("NodeGroups").groups}

    def owner(self, provider_id):
        """Empty for a node that is not managed."""
        return self("NodeGroupForNode", node={"provider_id": provider_id, "name": "a-node"}).group.id

    def size(self, group):
        return self("NodeGroupTargetSize", id=group).size

    def instances(self, group):
        listed = self("NodeGroupNodes", id=group).instances
        assert len({instance.id for instance in listed}) == len(listed)
        return {instance.id: instance.status for instance in listed}

    def delete(self, group, *provider_ids):
        self("NodeGroupDeleteNodes", id=group, nodes=[{"provider_id": id, "name": id} for id in provider_ids])

    def template(self, group):
        node = self("NodeGroupTemplateNodeInfo", id=group).node
        return node if self.form == "old" else self.messages["Node"].FromString(node)
