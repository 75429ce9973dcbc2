"""`loopprof metrics --cgroup`, as the systemd unit runs it."""

import pytest

from support.exporters import Service, as_the_systemd_unit, exporting

pytestmark = pytest.mark.untimed


def test_it_awaits_a_service_and_misses_nothing_of_its_restart(cgroups, start_command):
    service, cgroup = Service(start_command), cgroups / "web.service"
    inside = ["sh", "-c", 'mkdir "$0" && echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup]
    with exporting("--cgroup", cgroup, prefix=as_the_systemd_unit()) as exporter:
        exporter.await_line("waiting for --cgroup")
        assert exporter.scrape()("target_up") == 0
        service.start(prefix=inside)
        exporter.await_line("attached")
        for _ in range(7):
            service.ask()
        service.kill()
        assert exporter.scrape()("target_up") == 0
        cgroup.rmdir()
        assert exporter.scrape()("target_up") == 0

        service.start(prefix=inside)
        service.serve(11, exporter, total=18)
        scrape = exporter.await_scrape(lambda m: m("listener_backlog_connections") == 4)
        assert (scrape("target_up"), scrape("recordings_total")) == (1, 1)
        exporter.await_scrape(lambda m: m("requests_total") == 18)
        assert exporter.stop() == ""
