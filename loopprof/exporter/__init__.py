"""The Prometheus exporter behind `loopprof metrics`."""
