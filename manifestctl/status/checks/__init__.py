"""The cluster checks: what a cluster has to be able to do. `catalog.py` lists them."""
