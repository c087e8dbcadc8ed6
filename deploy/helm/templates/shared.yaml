apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  {{- with .Values.googleServiceAccount }}
  annotations:
    iam.gke.io/gcp-service-account: {{ quote . }}
  {{- end }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-shared
  annotations:
    helm.sh/resource-policy: keep # uninstalling deletes no results
spec:
  accessModes: [ReadWriteMany]
  storageClassName: {{ .Values.shared.storageClass }}
  resources:
    requests:
      storage: {{ .Values.shared.size }}
