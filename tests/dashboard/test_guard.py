"""Every server here listens on loopback. Other addresses are only ever refused."""

import asyncio
import re

import pytest

from retainer.dashboard import api, pages, server
from retainer.dashboard.guard import COOKIE, check_address
from retainer.schemas.errors import RetainerError
from retainer.settings.load import parse_settings
from tests.dashboard.site import Site
from tests.deployment import Deployment

TOKEN = "a-token-of-some-length"
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
GUARDED = [
    route.path
    for route in (*api.router.routes, *pages.router.routes)
    if route.path not in ("/login", "/healthz")
]


@pytest.fixture(scope="module")
def site(tmp_path_factory, kafka, redis, model_server):
    with Deployment(tmp_path_factory.mktemp("guard"), kafka.address, redis.url, model_server) as it:
        yield Site(it, token=TOKEN).start()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "127.0.0.1.example", "0"])
def test_any_other_address_needs_a_token(host, monkeypatch):
    monkeypatch.setattr(server, "_listen", lambda _: pytest.fail("It would have listened"))
    with pytest.raises(RetainerError, match=re.escape("dashboard.token")):
        asyncio.run(server.run_dashboard(parse_settings({"dashboard": {"host": host}})))
    check_address(parse_settings({"dashboard": {"host": host, "token": TOKEN}}).dashboard)


@pytest.mark.parametrize("token", ["", "short", "long enough, but with spaces"])
def test_a_weak_token_is_refused_and_not_quoted(token):
    with pytest.raises(RetainerError, match=r"^Setting dashboard\.token: must be 16[\w ]+$"):
        parse_settings({"dashboard": {"token": token}})


def test_the_token_guards_every_route(site):
    wrong = [
        {},
        UPGRADE,
        {"Authorization": "Bearer "},
        {"Authorization": f"Bearer {TOKEN[:-1]}é"},
        {"Cookie": f"{COOKIE}={TOKEN}"},
    ]
    assert len(GUARDED) > 10
    for path in (*GUARDED, "/static/style.css/../../api/alerts", "/nothing"):
        assert {site.request(path, headers).status for headers in wrong} == {401}, path
    assert site.request("/api/alerts.csv", {"Authorization": f"bearer {TOKEN}"}).status == 200
    assert site.request("/healthz").status == 200


def test_signing_in_gives_a_cookie_that_is_not_the_token(site):
    assert site.request("/", {"Accept": "text/html"}).headers["Location"] == "/login"
    for body in (b"token=wrong", b"token=\xff%ff", b"x" * 10_000):
        refused = site.request("/login", body=body)
        assert (refused.status, refused.headers["Set-Cookie"]) == (401, None)
    cookie = site.request("/login", body=f"token={TOKEN}").headers["Set-Cookie"]
    for path in ("/", "/docs", "/api/overview"):
        reply = site.request(path, {"Cookie": cookie.partition(";")[0]})
        assert reply.status == 200
        assert TOKEN not in cookie + reply.text + site.child.output()


def test_on_loopback_a_foreign_host_header_is_refused(running):
    for host in ("retainer.example", "localhost.example", "127.0.0.1.example:80", "[", ""):
        for path in ("/", "/api/riskiest", "/api/alerts.csv"):
            assert running.request(path, {"Host": host}).status == 421
    for host in ("localhost:9000", "[::1]:80", "127.0.0.1"):  # as through a tunnel
        reply = running.request("/api/riskiest", {"Host": host})
        assert reply.status == 200
        assert "default-src 'self'" in reply.headers["Content-Security-Policy"]
