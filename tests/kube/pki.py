"""Certificates as a company's PKI makes them, without the extensions that only strict checks ask for."""

import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


@dataclass
class Pair:
    certificate: bytes
    key: bytes

    def serving(self, folder, *chain):
        (file := folder / "served.pem").write_bytes(b"".join(each.certificate for each in (self, *chain)) + self.key)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(file)
        return tls


def lab_authority(cluster):
    return Pair(cluster.ca.read_bytes(), cluster.ca.with_suffix(".key").read_bytes())


def issue(name, issuer=None, *, ca=False, host=None):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject, hour = x509.Name.from_rfc4514_string(f"CN={name}"), timedelta(hours=1)
    signer = serialization.load_pem_private_key(issuer.key, None) if issuer else key
    above = x509.load_pem_x509_certificate(issuer.certificate).subject if issuer else subject
    made = x509.CertificateBuilder(
        above, subject, key.public_key(), x509.random_serial_number(), now - hour, now + hour
    )
    made = made.add_extension(x509.BasicConstraints(ca=ca, path_length=None), critical=False)
    if host:
        made = made.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Pair(made.sign(signer, hashes.SHA256()).public_bytes(pem), private)
