"""A pure model of the kubelet: no I/O beyond loading the bundled schemas."""
