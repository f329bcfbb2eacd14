"""A throwaway certificate authority."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def named(common_name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


class Authority:
    def __init__(self):
        self.key, self.name = (
            ec.generate_private_key(ec.SECP256R1()),
            named(f"authority {x509.random_serial_number()}"[:40]),
        )
        self.pem = self.sign(self.name, self.key, x509.BasicConstraints(ca=True, path_length=None))

    def issue(self, common_name, *alternative_names, hours=(-24, 24)):
        """Returns the key and the certificate, in PEM. `hours` are from now to its start and to its end."""
        key = ec.generate_private_key(ec.SECP256R1())
        extensions = [x509.SubjectAlternativeName(alternative_names)] if alternative_names else []
        certificate = self.sign(named(common_name), key, *extensions, hours=hours)
        return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()), certificate

    def sign(self, subject, key, *extensions, hours=(-24, 24)):
        now = datetime.now(UTC)
        validity = now + timedelta(hours=hours[0]), now + timedelta(hours=hours[1])
        builder = x509.CertificateBuilder(self.name, subject, key.public_key(), x509.random_serial_number(), *validity)
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(self.key, hashes.SHA256()).public_bytes(Encoding.PEM)
