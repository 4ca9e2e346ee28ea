apiVersion: apps/v1
kind: StatefulSet
metadata: {name: holue-postgres}
spec:
  serviceName: holue-postgres
  selector:
    matchLabels: {app: holue-postgres}
  template:
    metadata:
      labels: {app: holue-postgres}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: postgres
          image: postgres:15
          envFrom: [{secretRef: {name: holue-postgres}}]
          env:
            - {name: POSTGRES_USER, value: holue}
            - {name: PGDATA, value: /var/lib/postgresql/data/holue}
          ports: [{name: sql, containerPort: 5432}]
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          readinessProbe: {exec: {command: [pg_isready, -U, holue]}}
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql/data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 50Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: holue-postgres}
spec:
  clusterIP: None
  selector: {app: holue-postgres}
  ports: [{name: sql, port: 5432}]
