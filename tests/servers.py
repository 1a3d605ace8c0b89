"""Checks on the Prefect servers that the tests start."""

import stat
import time

import httpx


def eventually(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.3)
    return value


def client(api, password=None):
    login = tuple(password.strip().split(":")) if password else None
    # After a 503 the server drops the connection unannounced, so none is used twice.
    once = httpx.Limits(max_keepalive_connections=0)
    return httpx.Client(base_url=api, auth=login, timeout=60, trust_env=False, limits=once)


def post(api, path, body):
    """The server answers 503, and expects another try, while its SQLite file is busy."""
    replies = (api.post(path, json=body) for _ in range(50))
    return next(reply for reply in replies if reply.status_code != 503).raise_for_status()


def is_listening(api):
    try:
        httpx.get(f"{api}/health", trust_env=False)
    except httpx.TransportError as error:
        return not isinstance(error, httpx.ConnectError)
    return True


def assert_needs_its_password(api, password_file):
    assert stat.S_IMODE(password_file.stat().st_mode) == 0o600
    for password in (None, "drnflow:wrong"):
        with client(api, password) as stranger:
            page = {"Origin": "https://page.example"}
            written = stranger.post("/flows/", json={"name": "stranger"}, headers=page)
            assert written.status_code == stranger.get("/admin/settings").status_code == 401
            assert "access-control-allow-origin" not in written.headers
    with client(api, password_file.read_text()) as owner:
        assert "stranger" not in post(owner, "/flows/filter", {}).text
