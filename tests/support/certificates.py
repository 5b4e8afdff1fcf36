import subprocess

_COMMAND = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"


def certify(directory):
    """Writes `key.pem`, and a self-signed `certificate.pem` for the loopback address."""
    command = [*_COMMAND.split(), "-keyout", "key.pem", "-out", "certificate.pem"]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
