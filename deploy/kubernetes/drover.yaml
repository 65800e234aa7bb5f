# Three nodes of a cluster. docs/cluster.md says what must exist first.
apiVersion: v1
kind: ConfigMap
metadata:
  name: drover
data:
  serve.yaml: |
    cli_config: secrets/autohand.json
    max_live: 100 # the default goes by the machine's memory, not the pod's
    confinement:
      hide: [secrets]
    cluster:
      etcd:
        endpoints: ["https://etcd:2379"]
        ca: secrets/etcd-ca.pem
        cert: secrets/etcd-cert.pem
        key: secrets/etcd-key.pem
      bucket: s3://my-drover-checkpoints?region=us-east-1
---
# Any node answers any request. Put TLS in front of it.
apiVersion: v1
kind: Service
metadata:
  name: drover
spec:
  selector: {app: drover}
  ports:
    - {name: api, port: 7420}
---
# A StatefulSet needs one. The nodes find one another in etcd.
apiVersion: v1
kind: Service
metadata:
  name: drover-nodes
spec:
  clusterIP: None
  selector: {app: drover}
  ports:
    - {name: peers, port: 7421}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: drover
spec:
  serviceName: drover-nodes
  replicas: 3
  selector:
    matchLabels: {app: drover}
  template:
    metadata:
      labels: {app: drover}
    spec:
      # The drain's grace, and time for the moves.
      terminationGracePeriodSeconds: 600
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause container then reaps what agents orphan.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 10000
        runAsGroup: 10000
        fsGroup: 10000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: drover}
      containers:
        - name: drover
          image: drover # yours: orchestrator, autohand, git, and what your agents build with
          command: [orchestrator, serve, --cluster, --config=/etc/drover/serve.yaml, --listen=:7420, --allow-plaintext, "--advertise=[$(POD_IP)]:7421"]
          env:
            - {name: DROVER_DATA, value: /var/lib/drover/data}
            - {name: AWS_SHARED_CREDENTIALS_FILE, value: /etc/drover/secrets/aws-credentials}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: api, containerPort: 7420}
            - {name: peers, containerPort: 7421}
          # No liveness probe: a node that waits for etcd is not helped by a restart.
          readinessProbe:
            httpGet: {path: /readyz, port: api}
            periodSeconds: 2
          lifecycle:
            preStop:
              exec:
                command: [orchestrator, drain, --grace=5m]
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/drover}
            - {name: config, mountPath: /etc/drover/serve.yaml, subPath: serve.yaml, readOnly: true}
            - {name: secrets, mountPath: /etc/drover/secrets, readOnly: true}
      volumes:
        - name: config
          configMap: {name: drover}
        - name: secrets
          secret: {secretName: drover, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: drover
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: drover}
