{{- range $queue, $pool := .Values.workers }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $queue }}
spec:
  replicas: {{ $pool.replicas }}
  strategy:
    type: Recreate # a new pod would wait for the old pod's GPU
  selector:
    matchLabels:
      app: {{ $.Release.Name }}-{{ $queue }}
  template:
    metadata:
      labels:
        app: {{ $.Release.Name }}-{{ $queue }}
    spec:
      {{- include "negcal.pod" $ | nindent 6 }}
      nodeSelector: {{ toJson $pool.nodeSelector }}
      tolerations: {{ toJson $pool.tolerations }}
      containers:
        - name: worker
          command: [negcal, worker, {{ $queue }}, --steps, {{ $pool.steps | quote }}]
          resources: {{ toJson $pool.resources }}
          {{- include "negcal.container" $ | nindent 10 }}
{{- end }}
