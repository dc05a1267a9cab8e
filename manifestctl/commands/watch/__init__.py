"""`watch`: follows a directory, and tells what the kubelet makes of each change."""
