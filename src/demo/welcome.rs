//! What `demo` and `sim` print. Every command in it works as pasted.

use std::net::SocketAddr;

use super::cluster;
use crate::config::Role;
use crate::sim::AWS_REGION;

pub fn demo(url: &str, sim_url: &str, cluster_address: SocketAddr, instance: &str, visitor: Role) -> String {
    let aws = format!("{url}/v1/clouds/aws");
    let cluster = cluster::NAME;
    let mut text = format!(
        "Dashboard: {url}/
API explorer: {url}/docs
Cluster Autoscaler (externalgrpc): {cluster_address}, as {cluster} on aws
Simulator (faults are set under /_sim): {sim_url}

The clouds aws, tencent and oci are simulated, and nothing is kept. Ctrl-C stops the demo.

# One instance. Age and Cache-Status say how fresh it is.
curl -i {aws}/instances/{instance}

# A filtered listing
curl '{aws}/instances?filter=instance-state-name=running&limit=2'

# A search of every cloud
curl '{url}/v1/instances?q=team=web&limit=2'

# Node groups, the same on every cloud
curl {url}/v1/clouds/oci/node-groups

# The autoscaler, its groups and its last call
curl {url}/v1/autoscalers

# What each client asks, and who changed what
curl '{url}/v1/queries?limit=3'
curl '{url}/v1/audit?limit=3'

# Reserved capacity, and the images that a node class resolves to
curl {aws}/reservations
curl {aws}/node-classes/general"
    );
    if visitor >= Role::Write {
        text += &format!(
            "\n\n# Add a node, and watch it arrive on the dashboard\n\
             curl -d '{{\"delta\": 1}}' {aws}/node-groups/workers/increase"
        );
    }
    text
}

pub fn sim(url: &str) -> String {
    format!(
        "Simulated clouds: {url}

# EC2, Auto Scaling and SSM take any credentials
AWS_ACCESS_KEY_ID=fake AWS_SECRET_ACCESS_KEY=fake aws --region {AWS_REGION} --endpoint-url {url} \
         autoscaling describe-auto-scaling-groups

# Fake credentials for Tencent and OCI, the sample groups, and the calls so far
curl {url}/_sim/credentials
curl {url}/_sim/groups
curl {url}/_sim/calls"
    )
}
