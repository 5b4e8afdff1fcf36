apiVersion: v2
name: routingplane
description: A control plane that decides which LLM serves each request. It needs PostgreSQL and Redis.
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.25.0-0"
