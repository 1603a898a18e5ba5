"""Hippo's own terms, which its readers and its reports must spell alike."""

# On a node read from Hippo: `gpu` or `npu`. A request for the one forbids the other.
DEVICE_LABEL = "hippo-devices"
MASTER_TAG = "internal_appmaster_resource_tag"
# Hippo's priority for production, which is 0 here. Hippo counts the other way.
PRODUCTION = 32
TOLERATION = "toleration:"
CPU_MILLI = 10  # in one of Hippo's units of `cpu`
DISK_PREFIX = "disk_size"
VARIABLE_PREFIX = "HIPPO_"  # of what a job carries only for the reports
