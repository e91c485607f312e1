"""Making each party's keys, and reading them."""

from base64 import b64encode
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from ppcf_fed.errors import InputError
from ppcf_fed.privacy import secure_aggregation

LOOPBACK = "127.0.0.1"
NODE_KEY, SUM_KEY, TLS_KEY = "node.key", "sum.key", "tls.key"
CERTIFICATE_DAYS = 3_650


def new_hospital_keys() -> dict[str, bytes]:
    """By file: one key to be known by, in the form that Flower reads, and one for masks."""
    node = ec.generate_private_key(ec.SECP384R1())
    return {
        NODE_KEY: node.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()),
        SUM_KEY: secure_aggregation.new_private_key().hex().encode(),
    }


def read_hospital_keys(folder: Path) -> tuple[bytes, dict[str, str]]:
    """The private key for masks, and both public keys as a card shows them."""
    try:
        node = serialization.load_ssh_private_key((folder / NODE_KEY).read_bytes(), None).public_key()
        private = bytes.fromhex((folder / SUM_KEY).read_text())
        return private, {
            "node_key": node.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode(),
            "sum_key": secure_aggregation.public_key(private).hex(),
        }
    except (OSError, ValueError):
        raise InputError(f"{folder}: {NODE_KEY} or {SUM_KEY} cannot be read. Restore it.") from None


def new_certificate(host: str) -> tuple[bytes, str]:
    """A private key, and its certificate in base64. Hospitals pin it, so no authority need sign it."""
    key, now = ec.generate_private_key(ec.SECP384R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "ppcf-fed coordinator")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=CERTIFICATE_DAYS))
        .add_extension(x509.SubjectAlternativeName(map(_host_name, sorted({host, LOOPBACK}))), critical=False)
        .sign(key, SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private, b64encode(certificate.public_bytes(Encoding.DER)).decode()


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
