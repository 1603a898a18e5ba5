# Submit from this folder. `torchrun` must be on the PATH that the nodes give a job.
name: ddp
framework: pytorch
replicas: 3
max_per: {host: 1}
command: [torchrun, train.py, --step-seconds, "0.2"]
checkpoint_signal: USR1
warning: 90s
time_limit: 1h
retries: 1
