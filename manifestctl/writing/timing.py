"""The pauses of a swap and of its guard, by which `doctor` also knows one in a log."""

# How long a pod may take to stop before the wait for it is left to the guard.
QUICK_STOP_SECONDS = 5.0
# From the end of a sandbox until the kubelet has freed the pod's name, which takes it up to a second.
RELEASE_SECONDS = 1.25
# An exchange leaves the pod stopped. Should we die then, this is the longest that it may wait for a rescan.
LONGEST_RESCAN = 20.0
# How long an old server may go on with its requests once its listener has closed.
DRAIN_SECONDS = 2.0
# The same where other servers take the new requests. Much longer, and a kubelet that uses only this one turns NotReady.
SHARED_DRAIN_SECONDS = 20.0
# For how long the kubelet is kept from a paused pod's manifest, with the change of another pod in between.
PAUSED_SECONDS = 7.0
# The kubelet's rescans keep step with its first one, which comes up to this long after its start.
RESCAN_LAG_SECONDS = 2.0
# The kubelet lists the containers every second, and a busy one less often.
RELIST_SECONDS = 2.5
PROBE_SECONDS = 1.0
# How long to wait for what did not work before the change either, and so cannot be held against it.
UNPROVEN_SECONDS = 45.0
