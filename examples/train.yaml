# The demo's training job, for `gangline submit`. Its `python` must have Gangline installed.
name: train
replicas: 3
devices: 2
cpu: 1
memory: 1Gi
command: [python, -m, gangline.local.training, checkpoint.npy, --steps, 3000]
time_limit: 1h
retries: 2
