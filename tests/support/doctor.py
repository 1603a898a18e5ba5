import json

PATIENT = "--timeout=60"  # for a busy machine


def failures(cluster, *flags):
    """What `gangline doctor` says of each check that failed."""
    done, found = cluster.call("doctor", "--json", *flags, status=None), {}
    for each in json.loads(done.stdout)["checks"]:
        if each["result"] == "failed":
            said = f"{each['detail']} {each['advice']}\n"
            found[each["check"]] = found.get(each["check"], "") + said
    assert done.returncode == bool(found)
    return found
