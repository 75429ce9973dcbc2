"""Against the real Prometheus and its promtool."""

import json
import re
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import pytest

from support.cli import REPOSITORY, wait_for
from support.exporters import exporting, open_url
from support.servers import free_port, real_server

pytestmark = pytest.mark.untimed

CONFIG = """
global: {{scrape_interval: 1s}}
scrape_configs: [{{job_name: web, static_configs: [{{targets: ["{address}"]}}]}}]
"""


@contextmanager
def prometheus_scraping(address, folder):
    """Yields a function that waits until a PromQL query has one value, and gives it."""
    (folder / "prometheus.yml").write_text(CONFIG.format(address=address))
    own_address = f"127.0.0.1:{free_port()}"
    command = [
        "prometheus",
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/tsdb",
        f"--web.listen-address={own_address}",
        "--log.level=warn",
    ]

    def results_of(promql):
        url = f"http://{own_address}/api/v1/query?{urlencode({'query': promql})}"
        with suppress(OSError), open_url(url, timeout=20) as reply:
            return json.load(reply)["data"]["result"]
        return []

    def query(promql):
        (result,) = wait_for(lambda: results_of(promql), timeout_s=60)
        return float(result["value"][1])

    with subprocess.Popen(command) as process:
        try:
            yield query
        finally:
            process.kill()


def test_promql_gives_the_known_counts_of_a_traced_nginx(root, tmp_path):
    with (
        real_server("nginx", tmp_path) as nginx,
        exporting("-p", nginx.pid) as exporter,
        prometheus_scraping(exporter.address, tmp_path) as query,
    ):
        exporter.await_line("attached")
        for _ in range(101):
            nginx.ask(times=3)
        # Past a whole interval more, every call is in, and a count that was too high would show.
        served = exporter.await_scrape(lambda m: m("syscalls_total", syscall="writev") == 303)
        later_s = served("recorded_seconds_total") + 1
        query(f"loopprof_recorded_seconds_total > {later_s}")

        assert query('loopprof_syscalls_total{job="web", syscall="writev"}') == 303
        assert query('loopprof_syscall_duration_seconds_count{syscall="writev"}') == 303
        assert query(f'loopprof_listener_accepts_total{{address="127.0.0.1:{nginx.port}"}}') == 101
        assert query('loopprof_listener_accept_wait_seconds_bucket{le="+Inf"}') == 101
        assert query("loopprof_requests_total") == 303
        assert 0 < query("histogram_quantile(0.99, loopprof_request_duration_seconds_bucket)") < 20
        median = 'histogram_quantile(0.5, loopprof_syscall_duration_seconds_bucket{role="send"})'
        assert 0 < query(median) < 1
        assert 0 < query('loopprof_loop_utilization_max_ratio{thread="nginx"}') < 1
        assert query("loopprof_target_up") == 1
        assert query("loopprof_probe_resident_memory_bytes") > 100_000
        assert query("process_resident_memory_bytes") > 10_000_000
        exporter.scrape().assert_promtool_accepts()


def test_each_alert_has_a_test_that_passes():
    rules, tests = REPOSITORY / "deploy/alerts.yml", REPOSITORY / "deploy/alerts.test.yml"
    subprocess.run(["promtool", "check", "rules", rules], check=True)
    subprocess.run(["promtool", "test", "rules", tests], check=True)
    alerts = set(re.findall(r"- alert: (\w+)", rules.read_text()))
    assert alerts == set(re.findall(r"alertname: (\w+)", tests.read_text()))
