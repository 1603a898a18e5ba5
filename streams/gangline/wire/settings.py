"""How to reach a cluster's Kafka. Every process reads these from `GANGLINE_*` variables."""

import base64
import os
import re
import ssl
from pathlib import Path
from typing import Any, Literal

import msgspec

from gangline.model.base import Refused


class Settings(msgspec.Struct, frozen=True):
    brokers: str = ""
    cluster: str = "gangline"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    sasl_username: str = ""
    sasl_password_file: str = ""
    tls: bool = False
    tls_ca_file: str = ""
    tls_cert_file: str = ""
    tls_key_file: str = ""
    api_ca_file: str = ""
    host_key_file: str = ""  # by which an enrolled host proves itself to the API
    group_timeout_ms: int = 6000
    registry_url: str = ""  # of a schema registry with Confluent's API
    registry_username: str = ""
    registry_password_file: str = ""
    registry_ca_file: str = ""
    registry_cert_file: str = ""
    registry_key_file: str = ""

    @classmethod
    def from_environment(cls, **overrides: object) -> "Settings":
        given: dict[str, object] = {
            field: value
            for field in cls.__struct_fields__
            if (value := os.environ.get(variable(field)))
        }
        given |= {field: value for field, value in overrides.items() if value is not None}
        try:
            settings = msgspec.convert(given, cls, strict=False)
        except msgspec.ValidationError as error:
            cause = re.sub(r"`\$\.(\w+)`", lambda match: variable(match[1]), str(error))
            raise Refused(cause) from error
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", settings.cluster):
            raise Refused("GANGLINE_CLUSTER may hold only letters, digits, '_' and '-'")
        if settings.registry_url:
            _check_registry(settings)
        return settings

    def with_registry_of(self, other: "Settings") -> "Settings":
        """Its files become absolute, since the parts run in another folder."""
        fields = {
            name: str(Path(value).absolute()) if value and name.endswith("_file") else value
            for name, value in msgspec.structs.asdict(other).items()
            if name.startswith("registry_")
        }
        return msgspec.structs.replace(self, **fields)

    def as_environment(self) -> dict[str, str]:
        return {variable(key): str(value) for key, value in msgspec.structs.asdict(self).items()}

    def password(self) -> str:
        return read_secret(self, "sasl_password_file")

    def ssl_context(self) -> ssl.SSLContext | None:
        if not (self.tls or self.tls_ca_file or self.tls_cert_file):
            return None
        return _context("TLS", self.tls_ca_file, self.tls_cert_file, self.tls_key_file)

    def registry_context(self) -> ssl.SSLContext:
        files = self.registry_ca_file, self.registry_cert_file, self.registry_key_file
        return _context("REGISTRY", *files)

    def api_context(self) -> ssl.SSLContext:
        """For an agent that dials back to the API."""
        try:
            context = ssl.create_default_context(cafile=self.api_ca_file or None)
            if self.tls_ca_file and not self.api_ca_file:
                context.load_verify_locations(self.tls_ca_file)
            return context
        except OSError as error:
            raise Refused(f"GANGLINE_API_CA_FILE cannot be loaded: {error}") from error

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments for any aiokafka client."""
        if not self.brokers:
            raise Refused("no brokers are set; pass --brokers or set GANGLINE_BROKERS")
        context = self.ssl_context()
        protocol = "SSL" if context else "PLAINTEXT"
        options = {
            "bootstrap_servers": self.brokers.split(","),
            "security_protocol": f"SASL_{protocol}" if self.sasl_username else protocol,
            "ssl_context": context,
            "retry_backoff_ms": 50,
            "request_timeout_ms": 15_000,
        }
        if self.sasl_username:
            options |= {
                "sasl_mechanism": self.sasl_mechanism,
                "sasl_plain_username": self.sasl_username,
                "sasl_plain_password": self.password(),
            }
        return options


def _context(group: str, authority: str, certificate: str, key: str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=authority or None)
        if certificate:
            context.load_cert_chain(certificate, key or None)
    except OSError as error:
        raise Refused(f"a GANGLINE_{group}_* file cannot be loaded: {error}") from error
    return context


def _check_registry(settings: Settings) -> None:
    url = settings.registry_url
    if "@" in url:
        raise Refused(
            "GANGLINE_REGISTRY_URL must hold no credentials; set GANGLINE_REGISTRY_USERNAME and"
            " GANGLINE_REGISTRY_PASSWORD_FILE"
        )
    host = r"(?P<host>[\w.-]+|\[[0-9a-f:]+\])(:(?P<port>\d{1,5}))?"
    parts = re.fullmatch(rf"(?P<scheme>https?)://{host}(/[\w.~%/-]*)?", url, re.I | re.A)
    if not parts or int(parts["port"] or 0) > 65535:
        raise Refused(f"GANGLINE_REGISTRY_URL: {url!r} is no URL such as https://registry:8081")
    local = re.fullmatch(r"localhost|127(\.\d+){3}|\[::1\]", parts["host"], re.I)
    if settings.registry_username and parts["scheme"].lower() == "http" and not local:
        raise Refused(f"GANGLINE_REGISTRY_URL: {url} would carry the password unencrypted")


def read_secret(settings: Settings, field: str) -> str:
    if not (path := getattr(settings, field)):
        raise Refused(f"a user name is set, but {variable(field)} is not")
    try:
        return Path(path).read_text("utf-8-sig").strip()
    except (OSError, ValueError) as error:
        raise Refused(f"{variable(field)} cannot be read: {error}") from error


def read_authority(path: str | Path) -> str:
    """Its certificates alone, since this is handed out and the file may also hold a key."""
    try:
        text = Path(path).read_text(errors="replace")
        found = re.findall(r"-----BEGIN CERTIFICATE-----([^-]+)-----END", text)
        pem = "".join(ssl.DER_cert_to_PEM_cert(base64.b64decode(each)) for each in found)
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (OSError, ValueError) as error:
        raise Refused(f"{path} is not a certificate authority as PEM: {error}") from error
    return pem


def variable(field: str) -> str:
    return f"GANGLINE_{field.upper()}"
