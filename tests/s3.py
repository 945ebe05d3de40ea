"""An emulated S3 on loopback, with one empty bucket."""

import contextlib
import threading
import uuid

import boto3
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server


@contextlib.contextmanager
def serving_s3(monkeypatch, secrets=None):
    """Points the environment at it, and gives the store's URL and the port. With `secrets`, it has TLS."""
    tls = secrets and (secrets / "tls.crt", secrets / "tls.key")
    app = DomainDispatcherApplication(create_backend_app)
    server = make_server("127.0.0.1", 0, app, threaded=True, ssl_context=tls)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    endpoint, bucket = f"{'https' if tls else 'http'}://127.0.0.1:{server.port}", uuid.uuid4().hex
    settings = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        **({"SSL_CERT_FILE": str(secrets / "ca.crt")} if tls else {"AWS_ALLOW_HTTP": "true"}),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    try:
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        client = boto3.client(
            "s3", "us-east-1", endpoint_url=endpoint, verify=settings.get("SSL_CERT_FILE"), **keys
        )
        client.create_bucket(Bucket=bucket)
        yield f"s3://{bucket}/softgrip", server.port
    finally:
        server.shutdown()
        server.server_close()
