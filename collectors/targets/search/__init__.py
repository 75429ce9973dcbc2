"""Finds a server by its name, port, cgroup or container."""
