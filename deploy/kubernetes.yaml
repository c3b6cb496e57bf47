# Two replicas that share a Redis. docs/deployment.md says what to create first.
apiVersion: v1
kind: ConfigMap
metadata:
  name: mcp-rest
data:
  config.yaml: |
    redis: ${file:/run/secrets/mcp-rest/redis-url}
    callers:
      keys:
        admin: { key: "${file:/run/secrets/mcp-rest/api-key}", admin: true }
    mcpServers:
      vendor:
        url: https://vendor.example.com/mcp
        cache: { ttl: 5m, staleIfError: 1h }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mcp-rest
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: mcp-rest }
  template:
    metadata:
      labels: { app: mcp-rest }
    spec:
      # This covers the preStop sleep, then limits.drainTimeout (25s), and then ending the servers.
      terminationGracePeriodSeconds: 45
      # The pod's first process then reaps whatever a stdio server leaves behind.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, fsGroup: 1000, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: gateway
          image: mcp-rest:0.2.0
          ports:
            - { name: http, containerPort: 8000 }
          resources:
            # limits.memory defaults to half of this. The rest is for mapped files and stdio servers.
            requests: { cpu: 250m, memory: 1Gi }
            limits: { memory: 1Gi }
          readinessProbe:
            httpGet: { path: /-/ready, port: http }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /-/health, port: http }
            timeoutSeconds: 5
          lifecycle:
            # After SIGTERM new calls get a 503, so the pod goes on serving until the Service has stopped sending it any.
            preStop:
              exec: { command: [sleep, "10"] }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/mcp-rest, readOnly: true }
            - { name: secrets, mountPath: /run/secrets/mcp-rest, readOnly: true }
            - { name: state, mountPath: /var/lib/mcp-rest }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: mcp-rest } }
        - { name: secrets, secret: { secretName: mcp-rest } }
        - { name: state, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: mcp-rest
spec:
  selector: { app: mcp-rest }
  ports:
    - { name: http, port: 80, targetPort: http }
