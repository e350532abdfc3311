apiVersion: batch/v1
kind: CronJob
metadata:
  name: shortlist-rebuild
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 43200
      podFailurePolicy:
        rules: # Bad input and a refused version would only happen again.
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 3]}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: rebuild
              image: shortlist
              command: [shortlist, rebuild]
              envFrom:
                - secretRef: {name: shortlist}
              resources:
                requests: {cpu: "2", memory: 6Gi}
                limits: {memory: 8Gi}
              securityContext:
                {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
              volumeMounts:
                - {name: home, mountPath: /var/lib/shortlist}
                - {name: settings, mountPath: /var/lib/shortlist/shortlist.toml, subPath: shortlist.toml}
                - {name: temporary, mountPath: /tmp}
          volumes:
            - {name: home, emptyDir: {}}
            - {name: settings, configMap: {name: shortlist}}
            - {name: temporary, emptyDir: {}}
