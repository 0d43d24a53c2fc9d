apiVersion: v2
name: retainer
description: Churn and handset replacement alerts, on your own Kafka and Redis
version: 0.1.0
appVersion: 0.1.0
