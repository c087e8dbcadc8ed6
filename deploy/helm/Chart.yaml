apiVersion: v2
name: negcal
description: negcal's Dagster UI, daemon and Celery workers
version: 0.1.0
appVersion: 0.1.0
