"""Hippo's own terms, which its readers and its reports must spell alike."""

# On a node read from Hippo: `gpu` or `npu`. A request for the one forbids the other.
DEVICE_LABEL = "hippo-devices"
MASTER_TAG = "internal_appmaster_resource_tag"
# Hippo's priority for production, which is 0 here. Hippo counts the other way.
PRODUCTION = 32
TOLERATION = "toleration:"
