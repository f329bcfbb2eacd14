//! The harmless reads that `fleetgate check` makes on AWS. Auto Scaling's are with its provider.

use super::capacity::CapacityClient;
use super::ec2::{DESCRIBE_INSTANCES, Ec2};
use super::images::ImageClient;
use super::queue::QueueClient;
use crate::cloud::aws_sdk::{Sdk, classify};
use crate::cloud::{Action, CloudError, Connection, Kind, PermissionCheck};
use crate::flow::budget::Priority;
use crate::model::image::{ImageId, ImageQuery};
use crate::model::reservation::{ReservationId, ReservationQuery};

/// From AWS's documentation.
const EXAMPLE_KEY: &str = "AKIAIOSFODNN7EXAMPLE";
const PUBLIC_PARAMETER: &str =
    "/aws/service/eks/optimized-ami/1.32/amazon-linux-2023/x86_64/standard/recommended/image_id";

pub async fn check_permissions(connection: &Connection, sdk: &Sdk) -> Vec<PermissionCheck> {
    let priority = Priority::Background;
    let list_a_few = || async { sdk.ec2.describe_instances().max_results(5).send().await.map_err(classify) };
    let instances = connection.upstream.read(&DESCRIBE_INSTANCES, priority, list_a_few).await;

    let unused_id = ReservationId::parse("cr-00000000000000000").expect("a well-formed id");
    let query = ReservationQuery::Id(unused_id);
    let reservations = CapacityClient::new(connection, sdk).describe(&query, priority).await;

    let unused_id = ImageId::parse("ami-00000000000000000").expect("a well-formed id");
    let query = ImageQuery::Ids([unused_id].into());
    let client = ImageClient::new(connection, sdk);
    let (images, parameter) =
        tokio::join!(client.describe(&query, 1, priority), client.parameter(PUBLIC_PARAMETER, priority));

    let mut checks = vec![
        PermissionCheck::new("ec2:DescribeInstances", instances),
        PermissionCheck::new("ec2:DescribeCapacityReservations", reservations),
        PermissionCheck::new("ec2:DescribeImages", images),
        PermissionCheck::new("ssm:GetParameter", parameter),
    ];
    if connection.settings.proxy.is_some() {
        let account = sdk.account_of_key(&connection.upstream, EXAMPLE_KEY, priority.into()).await;
        // Any answer about the key proves the permission.
        let denial =
            account.err().filter(|error| error.kind != Kind::Rejected && !error.has_code("InvalidClientTokenId"));
        checks.push(PermissionCheck::new("sts:GetAccessKeyInfo", denial.map_or(Ok(()), Err)));
    }
    if let Some(url) = &connection.settings.events_queue {
        // A queue that does not exist fails the check, unlike the unused ids above.
        let result = QueueClient::new(connection, sdk, url).probe().await;
        checks.push(PermissionCheck { permission: "sqs:GetQueueAttributes", result });
    }
    checks
}

/// Asks EC2 whether it would allow an action, without running it.
///
/// `name` is one of the settings' `ec2_actions`, so it is a read and needs no escaping.
pub async fn dry_run(connection: &Connection, sdk: &Sdk, name: &str) -> Result<(), CloudError> {
    let ec2 = Ec2::new(sdk);
    let action = Action { name: name.to_owned().into(), bucket: name.to_owned().into(), is_optional: true };
    let call = || ec2.forward(name, format!("Action={name}&Version=2016-11-15&DryRun=true").into());
    match connection.upstream.read(&action, Priority::Background, call).await {
        Err(error) if !error.has_code("DryRunOperation") => Err(error),
        _ => Ok(()),
    }
}
