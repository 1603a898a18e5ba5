"""The certificate that the API and the private broker show."""

import ssl
from pathlib import Path
from typing import NamedTuple

from gangline.model.base import Refused
from gangline.wire.settings import read_authority


class Certificate(NamedTuple):
    chain_file: Path
    key_file: Path
    authority_file: Path | None  # None if hosts trust it already

    @classmethod
    def given(
        cls, chain: Path | None, key: Path | None, authority: Path | None
    ) -> "Certificate | None":
        if chain and key:
            return cls(chain.absolute(), key.absolute(), authority and authority.absolute())
        if chain or key or authority:
            raise Refused("your own certificate takes both --tls-cert and --tls-key")
        return None

    def flags(self) -> list[str]:
        named = zip(("cert", "key", "ca"), self, strict=True)
        return [f"--tls-{name}={path}" for name, path in named if path]

    def server_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.chain_file, self.key_file, password="")
        except OSError as error:
            raise Refused(
                f"{self.chain_file} and {self.key_file} are not a certificate and its key,"
                f" as PEM with no passphrase: {error}"
            ) from error
        return context

    def authority(self) -> bytes:
        return read_authority(self.authority_file).encode() if self.authority_file else b""
