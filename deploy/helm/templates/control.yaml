# There is no Service, and every container listens on loopback: `kubectl port-forward` reaches the UI.
{{- $commands := dict
  "code" "dagster code-server start -h 127.0.0.1 -p 4000 -m negcal_assets.definitions"
  "ui" "dagster-webserver -h 127.0.0.1 -p 3000 -w workspace.yaml"
  "daemon" "dagster-daemon run -w workspace.yaml"
}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-control
spec:
  replicas: 1
  strategy:
    type: Recreate # two daemons must never run at once
  selector:
    matchLabels:
      app: {{ .Release.Name }}-control
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}-control
    spec:
      {{- include "negcal.pod" . | nindent 6 }}
      containers:
        {{- range $name, $command := $commands }}
        - name: {{ $name }}
          command: {{ splitList " " $command | toJson }}
          resources: {{ toJson $.Values.control.resources }}
          {{- include "negcal.container" $ | nindent 10 }}
        {{- end }}
