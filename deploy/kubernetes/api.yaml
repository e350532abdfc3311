apiVersion: apps/v1
kind: Deployment
metadata:
  name: shortlist
spec:
  selector:
    matchLabels: {app: shortlist}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app: shortlist}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would add SHORTLIST_* variables.
      terminationGracePeriodSeconds: 40
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: api
          image: shortlist
          # One worker a pod, since Prometheus and the autoscaler then see each core by itself.
          command: [shortlist, serve, --host, 0.0.0.0, --port, "8000"]
          envFrom:
            - secretRef: {name: shortlist}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop: # Traffic goes on arriving for a moment after a pod leaves the Service.
              exec: {command: [sleep, "5"]}
          resources: # A swap holds two versions for a moment.
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: home, mountPath: /var/lib/shortlist}
            - {name: settings, mountPath: /var/lib/shortlist/shortlist.toml, subPath: shortlist.toml}
            - {name: temporary, mountPath: /tmp}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: settings, configMap: {name: shortlist}}
        - {name: temporary, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: shortlist
spec:
  selector: {app: shortlist}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: shortlist
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shortlist}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 50}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shortlist
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: shortlist}
