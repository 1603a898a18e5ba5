import asyncio
import json

import pytest

from gangline.local.authority import own_certificate
from gangline.model.base import Refused
from gangline.wire.codec import Unreadable
from gangline.wire.registry import Registry, RegistryTrouble
from gangline.wire.settings import Settings
from tests.support.registry import MockRegistry

SCHEMA = {"type": "record", "name": "A", "fields": []}


def ask(url, number, **settings):
    registry = Registry(Settings(registry_url=url, **settings))
    return asyncio.run(registry.schema(b"\0" + number.to_bytes(4)))


def test_it_is_reached_by_tls_with_a_password(tmp_path):
    certificate = own_certificate(tmp_path, ["127.0.0.1"])
    (password := tmp_path / "password").write_text("\ufeffsesame\r\n")
    trust = {"registry_ca_file": str(certificate.authority_file)}
    login = {"registry_username": "ops", "registry_password_file": str(password)}
    with MockRegistry(b"ops:sesame", certificate.server_context()) as registry:
        registry.schemas.append(SCHEMA)
        assert json.loads(ask(registry.url, 1, **trust, **login)) == SCHEMA
        with pytest.raises(RegistryTrouble, match="401"):
            ask(registry.url, 1, **trust)
        with pytest.raises(RegistryTrouble, match="CERTIFICATE_VERIFY_FAILED"):
            ask(registry.url, 1, **login)


def test_only_a_registry_that_says_so_makes_a_record_unreadable():
    with MockRegistry() as registry:
        for number in (7, 2**32 - 1):
            with pytest.raises(Unreadable):
                ask(registry.url, number)
        with pytest.raises(RegistryTrouble, match="404"):
            ask(f"{registry.url}/wrong/path", 7)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("registry:8081", "is no URL"),
        ("https://registry:99999", "is no URL"),
        ("https://ops:sesame@registry", "no credentials"),
        ("http://registry", "unencrypted"),
    ],
)
def test_a_bad_address_is_refused(url, cause):
    with pytest.raises(Refused, match=cause) as refusal:
        Settings.from_environment(registry_url=url, registry_username="ops")
    assert "sesame" not in str(refusal.value)
