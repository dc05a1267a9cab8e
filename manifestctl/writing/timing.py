"""The pauses of a swap, by which `doctor` also knows one in a log."""

# How long a pod may take to stop before the wait for it is left to the guard.
QUICK_STOP_SECONDS = 5.0
# From the end of a sandbox until the kubelet has freed the pod's name, which takes it up to a second.
RELEASE_SECONDS = 1.25
# An exchange leaves the pod stopped. Should we die then, this is the longest that it may wait for a rescan.
LONGEST_RESCAN = 20.0
