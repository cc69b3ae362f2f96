"""A private certificate authority."""

import ssl

from .process import run_command


class Certificates:
    """Paths, as text: `ca`; `cert` and `key` for localhost and 127.0.0.1; `client_cert` and `client_key`."""

    def __init__(self, directory):
        self.directory = directory
        self.ca, self._ca_key = self._create_certificate("ca", "-addext", "keyUsage=keyCertSign")
        self.cert, self.key = self.issue_certificate("server", "DNS:localhost,IP:127.0.0.1")
        self.client_cert, self.client_key = self.issue_certificate("client", "DNS:client")

    def issue_certificate(self, name, alternative_names):
        """Returns a new certificate and its key."""
        return self._create_certificate(name, "-CA", self.ca, "-CAkey", self._ca_key, "-addext",
                                        "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={alternative_names}")

    def _create_certificate(self, name, *options):
        cert, key = str(self.directory / f"{name}.pem"), str(self.directory / f"{name}.key")
        run_command("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-days", 2, "-subj", f"/CN={name}", "-out", cert, "-keyout", key, *options)
        return cert, key

    def make_server_context(self, require_client=False):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca)
        context.load_cert_chain(self.cert, self.key)
        context.verify_mode = ssl.CERT_REQUIRED if require_client else ssl.CERT_NONE
        return context
