"""Submit a job, print each change of its state, and then its output.

python examples/submit_and_watch.py
"""

import sys

from gangline.client import connect

with connect() as cluster:
    command = ["sh", "-c", "echo I am $GANGLINE_RANK"]
    submitted = cluster.submit(name="hello", replicas=2, command=command)
    for job in cluster.watch(submitted, timeout=600):
        print(f"job {job.id} is {job.state}", job.reason or "")
    for rank in range(job.replicas):
        print(cluster.logs(job, replica=rank), end="")
sys.exit(job.state != "succeeded")
