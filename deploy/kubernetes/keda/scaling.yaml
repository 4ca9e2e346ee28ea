apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: holue-worker}
spec:
  scaleTargetRef: {name: holue-worker}
  minReplicaCount: 1
  maxReplicaCount: 12 # no more than the items topic has partitions
  triggers:
    - type: kafka
      metadata:
        bootstrapServersFromEnv: HOLUE_BROKERS
        consumerGroup: holue
        topic: holue.items
        lagThreshold: "2000" # for each worker: about a quarter of a minute on two cores
        offsetResetPolicy: earliest
