from gangline.model.workload import SimNode

NODES = "sn,cpu_milli,memory_mib,gpu,model\nn2,8000,4096,0,\nn1,64000,8192,2,T4\n"
PODS = (
    "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,"
    "creation_time,deletion_time,scheduled_time\n"
    "big,12500,2048,8,1000,,5,100,10\n"
    "part,1000,512,1,250,T4|P100,7,9,\n"
    "plain,500,0,0,0,,8,,8\n"
)


def test_nodes(read):
    assert read(NODES).nodes == [
        SimNode("n1", 2, "T4", 64_000, 8192),
        SimNode("n2", 0, "", 8000, 4096),
    ]


def test_pods_stay_whole_and_take_whole_devices(read, shapes):
    workload = read(PODS, node_devices=2, node_cpu_milli=1000)
    assert [(job.at_ms, job.runs_for_ms, shapes(job)) for job in workload.jobs] == [
        (5000, 90_000, [(1, 8, 12_500, 2048)]),
        (7000, 2000, [(1, 1, 1000, 512)]),
        (8000, None, [(1, 0, 500, 0)]),
    ]
    roles = [job.spec.roles[0] for job in workload.jobs]
    assert sum(role.share < 1000 for role in roles) == sum(bool(role.models) for role in roles) == 1


def test_pods_without_times_arrive_at_once_and_stay(read):
    (job,) = read("name,cpu_milli,memory_mib,num_gpu,gpu_milli\np,1,1,1,1000\n").jobs
    assert (job.at_ms, job.runs_for_ms) == (0, None)


def test_refusals(refusal):
    assert refusal(NODES + "n1,1,1,1,\n") == "trace:4: sn: 'n1' is listed twice"
    assert refusal(NODES + "n3,,1,1,\n") == "trace:4: cpu_milli: has no value"
    assert refusal(NODES + "n3,1,1,999,\n") == "trace:4: gpu: is more than the limit of 128"
    assert refusal("cpu_milli,memory_mib,gpu\n").startswith("trace:1: no column is named sn")
