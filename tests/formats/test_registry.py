"""Talking to the schema registry: outages, unknown ids and credentials."""

import base64
import ssl
import subprocess
import sys

import pytest
import trustme

from retainer.kafka.formats import MessageFormats
from retainer.kafka.formats.wire import header_for
from retainer.kafka.formats.writer_schemas import WriterSchemas
from retainer.kafka.rejections import RejectedError
from retainer.kafka.tokens import Tokens
from retainer.local.processes import LOOPBACK
from retainer.schemas.errors import RetainerError, UnavailableError
from retainer.settings.load import parse_settings
from retainer.settings.oauth import OAuth
from retainer.settings.registry import RegistrySettings
from retainer.settings.servers import KafkaSettings
from tests.registry import Registry, TokenEndpoint

SECRET = "correct:horse+battery"
ROW = {"type": "record", "name": "Row", "fields": [{"name": "id", "type": "string"}]}


def formats_on(url, **others):
    return MessageFormats(KafkaSettings(registry={"url": url, **others}))


async def read(formats, value):
    await formats.prepare([None, b"", value])
    return formats.read(value).fields


async def test_it_waits_for_the_registry_only_for_new_schemas(registry):
    formats, value = formats_on(registry.url), registry.avro(ROW)({"id": "a"})
    registry.stop()
    assert await read(formats, b'{"id": "b"}') == {"id": "b"}
    with pytest.raises(UnavailableError, match=f"{registry.url}.*refused"):
        await formats.prepare([value])
    registry.start()
    assert await read(formats, value) == {"id": "a"}
    registry.stop()
    assert await read(formats, value) == {"id": "a"}


@pytest.mark.parametrize(
    ("reply", "named"),
    [
        ((500, {"message": "Store timed out"}), "Store timed out"),
        ((429, None), "429"),
        ((403, None), "refuses this user"),
        ((404, "A proxy's page"), "kafka.registry.url"),
        ((200, "A login page"), "kafka.registry.url"),
    ],
)
async def test_a_failing_registry_makes_no_dead_letter(registry, reply, named):
    registry.fixed_reply = reply
    with pytest.raises(UnavailableError, match=named):
        await formats_on(registry.url).prepare([header_for(1)])


def test_an_unknown_id_is_a_rejection(read):
    with pytest.raises(RejectedError, match="has no schema 999999"):
        read(header_for(999_999) + b"\x02a")


async def test_a_wrong_path_is_no_unknown_id(producers):
    with pytest.raises(UnavailableError, match=r"kafka\.registry\.url"):
        await formats_on(f"{producers.url}/wrong").prepare([header_for(1)])


async def test_an_unknown_id_is_asked_for_again_but_not_each_time(registry):
    now, value = 0, header_for(1) + b"\x02a"
    schemas = WriterSchemas(RegistrySettings(url=registry.url), lambda: now)
    for _ in range(3):
        await schemas.fetch([value] * 100)
    assert len(registry.requests) == 1
    assert registry.avro(ROW)({"id": "a"}) == value
    now = 11
    await schemas.fetch([value])
    assert schemas.decode(value)[0] == {"id": "a"}


async def test_without_a_registry_json_is_read_and_avro_names_the_setting(registry):
    formats = MessageFormats(KafkaSettings())
    assert await read(formats, header_for(12) + b'{"id": "a"}') == {"id": "a"}
    with pytest.raises(RejectedError, match=r"kafka\.registry\.url"):
        await read(formats, registry.avro(ROW)({"id": "a"}))


@pytest.mark.parametrize("way", ["basic", "token", "oauth"])
async def test_signing_in(registry, way):
    value = registry.avro(ROW)({"id": "a"})
    basic = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    with TokenEndpoint(SECRET) as endpoint:
        bearers = [SECRET] if way == "token" else endpoint.tokens
        registry.accepts = lambda sent: sent in (basic, *(f"Bearer {t}" for t in bearers))

        def signed_in(secret):
            credentials = {
                "basic": {"username": "me", "password": secret},
                "token": {"token": secret},
                "oauth": {"oauth": endpoint.settings(client_secret=secret)},
            }
            return formats_on(
                registry.url, without_tls=True, headers={"Pool": "7"}, **credentials[way]
            )

        assert await read(signed_in(SECRET), value) == {"id": "a"}
        assert registry.requests[-1][1]["Pool"] == "7"
        with pytest.raises(UnavailableError, match="refuses this") as refusal:
            await signed_in(f"not-{SECRET}").prepare([value])
    assert "horse" not in str(refusal.value)


async def test_credentials_follow_no_redirect(registry):
    with Registry() as other:
        registry.fixed_reply = 302, None, {"Location": f"{other.url}/schemas/ids/1"}
        with pytest.raises(UnavailableError, match="302"):
            await formats_on(registry.url, token=SECRET, without_tls=True).prepare([header_for(1)])
        assert not other.requests


async def test_mutual_tls(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    issued = authority.issue_cert(LOOPBACK)
    issued.configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    blobs = [authority.cert_pem, issued.cert_chain_pems[0], issued.private_key_pem]
    files = {name: tmp_path / name for name in ("ca_file", "cert_file", "key_file")}
    for blob, path in zip(blobs, files.values(), strict=True):
        blob.write_to_path(path)
    with Registry(context) as registry:
        registry.schemas.append({"schema": "{}", "schemaType": "JSON"})
        value = header_for(1) + b'{"id": "a"}'
        assert await read(formats_on(registry.url, tls=files), value) == {"id": "a"}
        with pytest.raises(UnavailableError, match="certificate"):
            await formats_on(registry.url).prepare([value])
        with pytest.raises(UnavailableError):
            await formats_on(registry.url, tls={"ca_file": files["ca_file"]}).prepare([value])


def test_a_token_is_renewed_early_and_serves_through_an_outage_until_it_expires():
    with TokenEndpoint(SECRET, lifetime_s=100) as endpoint:
        now = 0
        tokens = Tokens(OAuth(**endpoint.settings(scope="a b")), lambda: now)
        first = tokens.current()
        now = 79
        assert tokens.current() == first
        now = 81
        assert tokens.current() == endpoint.tokens[1] != first
        assert endpoint.forms[0] == {"grant_type": "client_credentials", "scope": "a b"}
    now = 180
    assert tokens.current() == endpoint.tokens[1]
    now = 181
    with pytest.raises(UnavailableError, match="token endpoint"):
        tokens.current()


OAUTH = {"token_url": "https://login.test", "client_id": "a", "client_secret": SECRET}


@pytest.mark.parametrize(
    ("kafka", "named"),
    [
        ({"registry": {"url": "registry.test:8081"}}, "https://host"),
        ({"registry": {"url": f"https://me:{SECRET}@registry.test"}}, "without a user"),
        ({"registry": {"url": "http://registry.test", "token": SECRET}}, "without_tls"),
        ({"registry": {"url": "http://registry.test", "tls": {}}}, "https://"),
        ({"registry": {"url": "https://registry.test", "token": f"{SECRET}\n"}}, "line ends"),
        ({"registry": {"url": "https://registry.test", "username": "me"}}, "go together"),
        ({"registry": {"url": "https://registry.test", "token": "a", "oauth": OAUTH}}, "only one"),
        ({"output_format": "avro"}, r"\[kafka.registry\]"),
        ({"sasl": {"mechanism": "OAUTHBEARER"}}, "kafka.sasl.oauth"),
        ({"sasl": {"mechanism": "PLAIN", "username": "me"}}, "password"),
        (
            {"sasl": {"mechanism": "OAUTHBEARER", "oauth": OAUTH | {"token_url": "http://a.test"}}},
            "without_tls",
        ),
    ],
)
def test_settings_that_cannot_work_or_would_expose_a_secret(kafka, named):
    with pytest.raises(RetainerError, match=named) as refusal:
        parse_settings({"kafka": kafka})
    assert "horse" not in str(refusal.value)


def test_json_alone_loads_no_other_formats_library():
    code = "import sys, retainer.kafka.formats, retainer.kafka.formats.output_writer; "
    code += "sys.exit(bool({'fastavro', 'google.type'} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", code], check=True)
