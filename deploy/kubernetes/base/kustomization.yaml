# Needs your own Kafka and Redis, and a secret: see docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [worker.yaml, console.yaml]
configMapGenerator:
  - name: holue
    literals: [HOLUE_BROKERS=kafka:9092, HOLUE_HOST=0.0.0.0, HOLUE_METRICS_PORT=9100]
