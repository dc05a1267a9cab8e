"""The live machine: the kubelet's settings, the container runtime, probes and logs."""
