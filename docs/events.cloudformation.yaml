AWSTemplateFormatVersion: "2010-09-09"
Description: An SQS queue of EC2 and Auto Scaling events for one fleetgate gateway, in this account and region.

Parameters:
  RecordedCalls:
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
    Description: Also send the writes that CloudTrail records. They arrive only while a trail is logging.

Conditions:
  SendsRecordedCalls: !Equals [!Ref RecordedCalls, "true"]

Resources:
  Queue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      # The gateway's own refreshes cover anything older.
      MessageRetentionPeriod: 300
      # EventBridge cannot write to a queue under the AWS-managed KMS key.
      SqsManagedSseEnabled: true

  ChangeRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Changes of instances, node groups, reservations and images
      EventPattern:
        source: [aws.ec2, aws.autoscaling]
        detail-type:
          - prefix: EC2 Instance
          - prefix: EC2 Capacity Reservation
          - prefix: Capacity Block
          - EC2 Spot Instance Interruption Warning
          - EC2 AMI State Change
      Targets:
        - { Id: queue, Arn: !GetAtt Queue.Arn }

  TagRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Changes of tags on EC2's resources
      EventPattern:
        source: [aws.tag]
        detail-type: [Tag Change on Resource]
        detail:
          service: [ec2]
      Targets:
        - { Id: queue, Arn: !GetAtt Queue.Arn }

  CallRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Writes to EC2 and Auto Scaling that CloudTrail records
      State: !If [SendsRecordedCalls, ENABLED, DISABLED]
      EventPattern:
        source: [aws.ec2, aws.autoscaling]
        detail-type: [AWS API Call via CloudTrail]
      Targets:
        - { Id: queue, Arn: !GetAtt Queue.Arn }

  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: events.amazonaws.com }
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            # Keeps out every other rule, of this account or another.
            Condition:
              ArnEquals:
                aws:SourceArn: [!GetAtt ChangeRule.Arn, !GetAtt TagRule.Arn, !GetAtt CallRule.Arn]

  ReaderPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Lets fleetgate read its event queue
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
            Resource: !GetAtt Queue.Arn

Outputs:
  QueueUrl:
    Description: The value of events_queue
    Value: !Ref Queue
  ReaderPolicyArn:
    Description: Attach it to the gateway's role
    Value: !Ref ReaderPolicy
