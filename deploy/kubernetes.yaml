# Two replicas of an image built from deploy/Dockerfile. Create the Secret first:
#   kubectl create secret generic zmcp \
#     --from-literal=ZMCP_SIGNING_KEY="$(openssl rand -hex 32)" --from-literal=ZMCP_TOKEN="$(openssl rand -hex 32)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: zmcp
data:
  zmcp.toml: |
    [server]
    allowed_hosts = ["zmcp"]
    signing_key = "${ZMCP_SIGNING_KEY}"

    [[auth.tokens]]
    token = "${ZMCP_TOKEN}"
    id = "agent"

    [audit]
    file = "/dev/stdout"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: zmcp
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app: zmcp
  template:
    metadata:
      labels:
        app: zmcp
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Must be longer than the preStop sleep below plus `limits.shutdown_timeout`.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: zmcp
          image: zmcp:0.1.0
          args: [--listen, "0.0.0.0:8090", --config, /etc/zmcp/zmcp.toml, --log-format, json]
          envFrom:
            - secretRef:
                name: zmcp
          ports:
            - name: http
              containerPort: 8090
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
          lifecycle:
            # Delay SIGTERM: requests keep arriving until the Service has removed this pod.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/zmcp, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap:
            name: zmcp
        - name: data
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: zmcp
spec:
  selector:
    app: zmcp
  # Clients on MCP revisions before 2026-07-28 need affinity, because their streams and pending requests
  # for input exist on only one replica. So do clients that poll a task.
  sessionAffinity: ClientIP
  ports:
    - name: http
      port: 8090
      targetPort: http
