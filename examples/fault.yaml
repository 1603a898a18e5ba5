# A scenario for `gangline simulate`.
nodes:
  - {name: n, count: 4, devices: 8, model: h100, cpu: 96, memory: 1Ti, labels: {rack: r1}}
jobs:
  - {name: llama, replicas: 2, devices: 8, runs_for: 1h, checkpoint_interval: 10m, restart_cost: 1m}
  - {name: big, at: 5m, replicas: 3, devices: 8, runs_for: 20m, stops_in: 20s}
  - {name: sweep, at: 6m, devices: 4, runs_for: 90m, retries: 1}
events:
  - {at: 25m, fault: {node: n-0, device: 3, code: xid-79}}
  - {at: 30m, crash: {job: sweep}}
  - {at: 40m, outage: {node: n-1, lasts: 5m, reboot: true}}
  - {at: 70m, clear: {node: n-0, device: 3, code: xid-79}}
