apiVersion: apps/v1
kind: Deployment
metadata: {name: holue-console}
spec:
  replicas: 2
  selector:
    matchLabels: {app: holue-console}
  template:
    metadata:
      labels: {app: holue-console}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9100"}
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: tmp, emptyDir: {}}] # compiled code outlives a container's restart
      containers:
        - name: console
          image: holue:cpu
          args: [serve]
          envFrom: [{configMapRef: {name: holue}}, {secretRef: {name: holue}}]
          env: [{name: OMP_NUM_THREADS, value: "2"}] # as many as it is given cores
          ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 9100}]
          volumeMounts: [{name: tmp, mountPath: /tmp}]
          resources:
            requests: {cpu: "1", memory: 1500Mi}
            limits: {memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 15, timeoutSeconds: 5}
          # Not /readyz: all copies share one Redis, and while it is full they can still take verdicts.
          readinessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
---
apiVersion: v1
kind: Service
metadata: {name: holue-console}
spec:
  selector: {app: holue-console}
  ports: [{name: http, port: 80, targetPort: http}]
