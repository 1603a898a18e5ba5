"""A cluster's own certificate authority, and the certificate that it signs at each start."""

import datetime
import ipaddress
import secrets
from collections.abc import Iterable
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from gangline.local.home import write_private
from gangline.local.tls import Certificate
from gangline.model.base import Refused

AUTHORITY_DAYS = 30 * 365
SERVER_DAYS = 820  # Apple's systems accept no more than 825
_PEM = serialization.Encoding.PEM


def own_certificate(folder: Path, names: Iterable[str]) -> Certificate:
    authority_file, authority_key = folder / "authority.pem", folder / "authority.key"
    if not authority_file.exists():
        _create_authority(authority_file, authority_key)
    try:
        authority = x509.load_pem_x509_certificate(authority_file.read_bytes())
        signer = serialization.load_pem_private_key(authority_key.read_bytes(), None)
    except (OSError, ValueError) as error:
        raise Refused(f"the certificate authority in {folder} is damaged: {error}") from error
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    alternatives = x509.SubjectAlternativeName(map(_alternative_name, dict.fromkeys(names)))
    server = (
        _draft(_name("Gangline server"), key, SERVER_DAYS)
        .issuer_name(authority.subject)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(alternatives, critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        .sign(signer, hashes.SHA256())
    )
    certificate = Certificate(folder / "server.pem", folder / "server.key", authority_file)
    write_private(certificate.key_file, _key_text(key))
    write_private(certificate.chain_file, server.public_bytes(_PEM).decode())
    return certificate


def keystore_text(certificate: Certificate) -> str:
    """Kafka takes one file, with the key as PKCS #8."""
    key = serialization.load_pem_private_key(certificate.key_file.read_bytes(), None)
    chain = x509.load_pem_x509_certificates(certificate.chain_file.read_bytes())
    return _key_text(key) + "".join(each.public_bytes(_PEM).decode() for each in chain)


def _create_authority(certificate_file: Path, key_file: Path) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"Gangline authority {secrets.token_hex(4)}")
    only_signs = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    authority = (
        _draft(name, key, AUTHORITY_DAYS)
        .issuer_name(name)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(only_signs, critical=True)
        .sign(key, hashes.SHA256())
    )
    write_private(key_file, _key_text(key))
    write_private(certificate_file, authority.public_bytes(_PEM).decode())


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, days: int
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))  # for a host whose clock is behind
        .not_valid_after(now + datetime.timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name.encode("idna").decode())


def _key_text(key: PrivateKeyTypes) -> str:
    plain = serialization.NoEncryption()
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, plain).decode()
