"""What tests and benchmarks do to the data of a lab node's etcd."""


def damage_etcd(node):
    """Zeroes the first pages of the database, and ends etcd and the API server, as a power cut may."""
    # A running etcd could write those pages again.
    node.run("pkill", "-STOP", "-x", "etcd")
    node.run("dd", "if=/dev/zero", "of=/var/lib/etcd/member/snap/db", "bs=4096", "count=2", "conv=notrunc", check=True)
    node.run("pkill", "-KILL", "-x", "etcd|kube-apiserver")
