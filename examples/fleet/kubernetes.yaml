# The service, NATS and three workers. Build the image, push it where the cluster can pull it, and
# put its name in place of `runbind:local`. List your engines in the ConfigMap. Then:
#
#   kubectl create secret generic runbind \
#     --from-literal=token=$(openssl rand -hex 24) \
#     --from-literal=nats-password=$(openssl rand -hex 24)
#   kubectl apply -f examples/fleet/kubernetes.yaml
#   kubectl port-forward service/runbind 8080
#
# If the engines need a key, add `engine-key` to that secret.
apiVersion: v1
kind: ConfigMap
metadata:
  name: runbind
data:
  RUNBIND_ALLOWED_TARGETS: http://vllm:8000
  RUNBIND_NATS_USER: runbind
---
apiVersion: v1
kind: Service
metadata:
  name: runbind-nats
spec:
  selector: { app: runbind-nats }
  ports: [{ port: 4222 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: runbind-nats
spec:
  serviceName: runbind-nats
  selector:
    matchLabels: { app: runbind-nats }
  template:
    metadata:
      labels: { app: runbind-nats }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: nats
          image: nats:2
          args: [-js, -sd, /data, --user, runbind, --pass, $(PASSWORD)]
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: { name: runbind, key: nats-password }
          readinessProbe:
            tcpSocket: { port: 4222 }
            periodSeconds: 1
          volumeMounts: [{ name: data, mountPath: /data }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: runbind
spec:
  selector: { app: runbind }
  ports: [{ port: 8080 }]
---
# One replica: the store, which holds the signing key, rests on file locks.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: runbind
spec:
  serviceName: runbind
  selector:
    matchLabels: { app: runbind }
  template:
    metadata:
      labels: { app: runbind }
    spec:
      automountServiceAccountToken: false
      securityContext:
        # Lets the image's user write to the volume. Only the first mount changes any file's mode.
        fsGroup: 1993
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: runbind
          image: runbind:local
          args: [serve, --host, 0.0.0.0, --nats, "nats://runbind-nats:4222", --workers, "3"]
          envFrom: [{ configMapRef: { name: runbind } }]
          env:
            - name: RUNBIND_TOKEN
              valueFrom:
                secretKeyRef: { name: runbind, key: token }
            - name: RUNBIND_NATS_PASSWORD
              valueFrom:
                secretKeyRef: { name: runbind, key: nats-password }
          readinessProbe:
            httpGet: { path: /healthz, port: 8080 }
          resources:
            requests: { cpu: "2", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: data, mountPath: /data }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runbind-worker
spec:
  replicas: 3
  selector:
    matchLabels: { app: runbind-worker }
  template:
    metadata:
      labels: { app: runbind-worker }
    spec:
      automountServiceAccountToken: false
      # A worker counts its node's cores as its own, so keep workers apart.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: runbind-worker }
      containers:
        - name: worker
          image: runbind:local
          args: [worker, --nats, "nats://runbind-nats:4222"]
          envFrom: [{ configMapRef: { name: runbind } }]
          env:
            - name: RUNBIND_NATS_PASSWORD
              valueFrom:
                secretKeyRef: { name: runbind, key: nats-password }
            - name: RUNBIND_API_KEY
              valueFrom:
                secretKeyRef: { name: runbind, key: engine-key, optional: true }
          # No CPU limit: throttling stalls a measuring thread, and the run becomes INVALID.
          resources:
            requests: { cpu: "2", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
