# One PostgreSQL for the records, beside any of the other folders. First:
#   kubectl create secret generic holue-postgres --from-literal POSTGRES_PASSWORD=PASSWORD
# and add HOLUE_DATABASE_URL=postgresql://holue:PASSWORD@holue-postgres/holue to the secret `holue`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [postgres.yaml]
