# A Node server with truestack beside it. It keeps to the "restricted" Pod Security Standard.
# docs/deploying.md says how to build the image, and what to change for other kernels.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop, version: "1.0"}
    spec:
      # These two are all that the watcher needs: to see the server, and to be its user.
      shareProcessNamespace: true
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: shop
          image: registry.example/shop:1.0
          command: [node, server.js]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      initContainers:
        - name: truestack
          image: registry.example/truestack:0.1
          # This makes it a sidecar, which stops after the server does.
          restartPolicy: Always
          # A sidecar that exits would make the pod unready, so the shell outlives each watcher.
          command:
            - sh
            - -c
            - |
              trap 'kill $watcher 2>/dev/null; wait; exit 0' TERM
              while :; do
                if pid=$(pgrep --oldest --full "$TARGET"); then
                  truestack watch "$@" -p "$pid" & watcher=$!
                  wait $watcher; watcher=
                fi
                sleep 2
              done
            - sidecar
          args:
            - --to=s3://profiles/fleet
            - --service=shop
            - --version=$(VERSION)
            - --label=node=$(NODE)
            # Each watcher with a limit lists the place. In a large fleet, give it to only one.
            - --max-age=14d
          env:
            # The oldest process whose command line matches is watched, with its descendants.
            - {name: TARGET, value: "^([^ ]*/)?node "}
            - {name: HOME, value: /tmp}
            - name: VERSION
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['version']"}}
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          envFrom:
            # AWS_* for the store; OTEL_* or PYROSCOPE_* for --push.
            - secretRef: {name: truestack}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          resources:
            requests: {cpu: 20m, memory: 200Mi}
            # No limit on CPU: a watcher that is held up holds up the thread that it samples.
            limits: {memory: 500Mi}
          volumeMounts:
            - {name: truestack, mountPath: /tmp}
      volumes:
        # For the spool and the cache, which limit themselves. A sizeLimit could evict the pod.
        - name: truestack
          emptyDir: {}
