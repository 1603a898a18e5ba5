# gangline reservation add -f examples/reservation.yaml
name: pipeline
interpreter: R_ORDER
arrival: tomorrow 18:00
deadline: 08:00
stages:
  - {replicas: 4, gang: 1, devices: 1, for: 1h}
  - {replicas: 2, devices: 2, for: 6h}
