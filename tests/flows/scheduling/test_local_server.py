from drnflow.flows.scheduling import local_server


def test_servers_that_start_together_get_their_own_loopback_ports(monkeypatch):
    monkeypatch.setattr(local_server, "_USUAL_PORT", 0)
    with local_server._listen() as first:
        monkeypatch.setattr(local_server, "_USUAL_PORT", first.getsockname()[1])
        with local_server._listen() as second:
            assert second.getsockname()[0] == "127.0.0.1"
            assert second.getsockname() != first.getsockname()
