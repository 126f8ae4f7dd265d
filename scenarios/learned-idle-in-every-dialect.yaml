# Every dialect learns an hourly rhythm from its first calls, and keeps it through a restart and a new revision.
# A start takes 90 s, so each must also learn to wake that far ahead.
apiVersion: apps/v1
kind: Deployment
metadata: { name: native, annotations: { lull.dev/enabled: "true", lull.dev/idle: auto } }
spec:
  replicas: 0
  selector: { matchLabels: { app: native } }
  template:
    metadata: { labels: { app: native } }
    spec: { containers: [{ name: app, image: example.com/app:1, ports: [{ containerPort: 8080 }] }] }
---
apiVersion: v1
kind: Service
metadata: { name: native }
spec: { selector: { app: native }, ports: [{ port: 80, targetPort: 8080 }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: osiris, annotations: { osiris.dm.gg/enableScaling: "true", lull.dev/idle: auto } }
spec:
  replicas: 0
  selector: { matchLabels: { app: osiris } }
  template:
    metadata: { labels: { app: osiris } }
    spec: { containers: [{ name: app, image: example.com/app:1, ports: [{ containerPort: 8080 }] }] }
---
apiVersion: v1
kind: Service
metadata: { name: osiris, annotations: { osiris.dm.gg/manageEndpoints: "true", osiris.dm.gg/deployment: osiris } }
spec: { selector: { app: osiris }, ports: [{ port: 80, targetPort: 8080 }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: keda }
spec:
  replicas: 0
  selector: { matchLabels: { app: keda } }
  template:
    metadata: { labels: { app: keda } }
    spec: { containers: [{ name: app, image: example.com/app:1, ports: [{ containerPort: 8080 }] }] }
---
apiVersion: v1
kind: Service
metadata: { name: keda }
spec: { selector: { app: keda }, ports: [{ port: 80, targetPort: 8080 }] }
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: { name: keda, annotations: { lull.dev/idle: auto } }
spec: { scaleTargetRef: { name: keda }, triggers: [{ type: http, metadata: { service: keda, concurrency: "10" } }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: add-on }
spec:
  replicas: 0
  selector: { matchLabels: { app: add-on } }
  template:
    metadata: { labels: { app: add-on } }
    spec: { containers: [{ name: app, image: example.com/app:1, ports: [{ containerPort: 8080 }] }] }
---
apiVersion: v1
kind: Service
metadata: { name: add-on }
spec: { selector: { app: add-on }, ports: [{ port: 80, targetPort: 8080 }] }
---
apiVersion: http.keda.sh/v1alpha1
kind: HTTPScaledObject
metadata: { name: add-on, annotations: { lull.dev/idle: auto } }
spec: { hosts: [add-on.example.com], scaleTargetRef: { name: add-on, service: add-on, port: 80 } }
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata: { name: knative }
spec:
  {
    template:
      { metadata: { annotations: { lull.dev/idle: auto } }, spec: { containers: [{ image: example.com/app:1 }] } },
  }
---
apiVersion: lull.dev/v1alpha1
kind: Scenario
spec:
  duration: 24h
  startup: 90s
  steps:
    - { at: 10m, requests: { host: native.default, count: 24, every: 1h } }
    - { at: 10m, requests: { host: osiris.default, count: 24, every: 1h } }
    - { at: 10m, requests: { host: keda.default, count: 24, every: 1h } }
    - { at: 10m, requests: { host: add-on.example.com, count: 24, every: 1h } }
    - { at: 10m, requests: { host: knative.default, count: 24, every: 1h } }
    - { at: 8h40m, restart: { down: 10s } }
    - {
        at: 12h30m,
        apply:
          {
            apiVersion: serving.knative.dev/v1,
            kind: Service,
            metadata: { name: knative },
            spec:
              {
                template:
                  {
                    metadata: { annotations: { lull.dev/idle: auto } },
                    spec: { containers: [{ image: example.com/app:2 }] },
                  },
              },
          },
      }
  expect:
    - { workload: native, coldStarts: { max: 5 } }
    - { workload: osiris, coldStarts: { max: 5 } }
    - { workload: keda, coldStarts: { max: 5 } }
    - { workload: add-on, coldStarts: { max: 5 } }
    - { workload: knative-00001, coldStarts: { max: 5 } }
    - { workload: knative-00002, coldStarts: 0 }
    - { workload: native, from: 21h15m, to: 22h5m, replicas: 0 }
    - { workload: native, from: 22h6m30s, to: 22h10m, replicas: 1 }
    - { requests: { ok: 120, failed: 0 } }
