apiVersion: apps/v1
kind: Deployment
metadata: {name: holue-worker}
spec:
  replicas: 2
  selector:
    matchLabels: {app: holue-worker}
  template:
    metadata:
      labels: {app: holue-worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9100"}
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: tmp, emptyDir: {}}] # compiled code outlives a container's restart
      containers:
        - name: worker
          image: holue:cpu
          args: [run]
          envFrom: [{configMapRef: {name: holue}}, {secretRef: {name: holue}}]
          env: [{name: OMP_NUM_THREADS, value: "2"}] # as many as it is given cores
          ports: [{name: metrics, containerPort: 9100}]
          volumeMounts: [{name: tmp, mountPath: /tmp}]
          resources:
            requests: {cpu: "2", memory: 1500Mi}
            limits: {memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 15, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
