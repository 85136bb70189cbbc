"""An HTTP server and an S3 server on the loopback interface."""

import logging
import os
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import urlsplit


class FileHandler(BaseHTTPRequestHandler):
    """Serves `server.files`. It closes the connection after `server.byte_limit` bytes of a body."""

    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path
        server.requests.append((self.path, self.headers["Range"]))
        if path.endswith("/"):
            body = "".join(f'<a href="{name}">' for name in server.files if name.startswith(path))
            body = body.encode()
        elif (body := server.files.get(path)) is None:
            self.send_error(403 if "private" in path else 404)
            return
        match = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        body = memoryview(body)[int(match[1]) : int(match[2]) + 1] if match else body
        self.send_response(206 if match else 200)
        if self.command == "HEAD" or server.sends_length:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: server.byte_limit])

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serve_http():
    """Yield a server whose `files` map paths to bytes, at the address `url`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), FileHandler) as server:
        server.files, server.requests, server.byte_limit, server.sends_length = {}, [], None, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # A client may disconnect before the end.
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def serve_s3():
    """Yield a file system with the empty bucket `bucket`, and point the environment at it."""
    import s3fs
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    environment = {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
    }
    try:
        with mock.patch.dict(os.environ, environment):
            s3fs.S3FileSystem.clear_instance_cache()
            (filesystem := s3fs.S3FileSystem(endpoint_url=endpoint)).mkdir("bucket")
            yield filesystem
    finally:
        s3fs.S3FileSystem.clear_instance_cache()
        server.stop()
