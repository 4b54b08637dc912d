"""A stand-in for an OpenID provider that can be made to answer wrongly, and an authenticator app."""

import base64
import hashlib
import hmac
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import lxml.html
from django.test import Client
from django.utils import timezone
from joserfc import jwt
from joserfc.jwk import ECKey

CLIENT_ID, CLIENT_SECRET = "veritally", "the-clients-secret"


def encoded(content):
    return base64.urlsafe_b64encode(content).decode().rstrip("=")


def new_key():
    return ECKey.generate_key("P-256", {"kid": "only"})


class StandIn(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Answers)
        self.issuer, self.key = f"http://127.0.0.1:{self.server_port}", new_key()

    def callback(self, client, subject, start="/sso/start", sign=None, **claims):
        """Follow a link to the provider, and give the address that it sends the browser back to."""
        asked = dict(parse_qsl(urlsplit(client.get(start).url).query))
        now = int(time.time())
        usual = {"iss": self.issuer, "aud": CLIENT_ID, "iat": now, "exp": now + 300, "nonce": asked["nonce"]}
        claims = usual | {"sub": subject, "email": f"{subject}@example.com"} | claims
        self.challenge = asked["code_challenge"]
        self.id_token = sign(claims) if sign else signed(claims, self.key)
        return f"/sso/callback?code=once&state={asked['state']}"

    def sign_in(self, subject, client=None, **options):
        client = client or Client()
        client.answer = client.get(self.callback(client, subject, **options))
        return client

    def follow(self, address, subject, client=None, **claims):
        """Open a page, and take its link to the provider."""
        client = client or Client()
        [start] = lxml.html.fromstring(client.get(address).text).xpath("//a[starts-with(@href, '/sso/')]/@href")
        return self.sign_in(subject, client, start=start, **claims)


def signed(claims, key):
    return jwt.encode({"alg": "ES256", "kid": "only"}, claims, key)


class Answers(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server.issuer
        addresses = {name: f"{issuer}/{name}" for name in ("authorization_endpoint", "token_endpoint", "jwks_uri")}
        about = {"issuer": issuer, "id_token_signing_alg_values_supported": ["ES256", "none"], **addresses}
        self.answer({"keys": [self.server.key.as_dict(private=False)]} if self.path == "/jwks_uri" else about)

    def do_POST(self):
        sent = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        assert encoded(hashlib.sha256(sent["code_verifier"].encode()).digest()) == self.server.challenge
        id_token = {"id_token": self.server.id_token} if self.server.id_token else {}
        self.answer({"access_token": "unused", "token_type": "Bearer"} | id_token)

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def standing_in():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def app_code(key, later=0):
    """RFC 6238, worked out apart from the product. `later` counts half minutes."""
    step = int(timezone.now().timestamp()) // 30 + later
    digest = hmac.digest(base64.b32decode(key), step.to_bytes(8), "sha1")
    return f"{(int.from_bytes(digest[digest[-1] & 15 :][:4]) & 0x7FFFFFFF) % 10**6:06}"
