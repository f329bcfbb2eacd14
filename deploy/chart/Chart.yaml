apiVersion: v2
name: fleetgate
description: A caching gateway between cluster tooling and cloud compute APIs
type: application
version: 0.1.0
appVersion: 0.1.0
