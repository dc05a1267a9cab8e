"""`rollback`: returns a pod, with the files that it reads, to an earlier revision."""
