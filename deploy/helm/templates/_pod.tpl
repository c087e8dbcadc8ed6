{{- define "negcal.pod" -}}
serviceAccountName: {{ .Release.Name }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
volumes:
  - name: shared
    persistentVolumeClaim:
      claimName: {{ .Release.Name }}-shared
{{- end }}

{{- define "negcal.container" -}}
image: {{ required "Set image to the one that you built from deploy/Dockerfile." .Values.image | quote }}
envFrom:
  - secretRef:
      name: {{ .Values.secretName }}
env:
  - name: NEGCAL_BATCH
    value: {{ .Values.batch | quote }}
volumeMounts:
  - name: shared
    mountPath: /shared
securityContext:
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
{{- end }}
