# For GKE with a GPU node pool. See docs/deployment.md.

# Required: your image, built from deploy/Dockerfile.
image: ""

# The Secret that you create, with the keys NEGCAL_BROKER and NEGCAL_POSTGRES.
secretName: negcal

# Workload Identity: the Google service account that may use the store's bucket.
googleServiceAccount: ""

# The maximum number of cells per step.
batch: 16

# Holds the run directory, the input files and the cache. Its file locks must work across nodes.
shared:
  storageClass: standard-rwx # Filestore
  size: 1Ti

control:
  resources:
    requests: {cpu: "1", memory: 2Gi}

workers:
  cpu:
    replicas: 2
    steps: 4
    resources:
      requests: {cpu: "4", memory: 16Gi}
      limits: {memory: 16Gi}
    nodeSelector: {}
    tolerations: []
  gpu:
    replicas: 1
    steps: 1
    resources:
      requests: {cpu: "2", memory: 10Gi}
      limits: {memory: 10Gi, nvidia.com/gpu: 1}
    nodeSelector:
      cloud.google.com/gke-nodepool: gpu
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
