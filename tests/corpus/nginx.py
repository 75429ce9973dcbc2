"""Configures nginx. Its modes combine:

tls           with a certificate made for the occasion
workers       three, each with its own listener
accept-mutex  three, of which one takes every connection that it can
proxy         to the upstream, over a new connection for each request
keepalive     the proxy keeps its connections, and writes their times to upstream.log
download      /big is a file of 32 MB
"""

import os
import subprocess

CONFIG = """
daemon off; pid nginx.pid; {user}
worker_processes {workers};
events {{ worker_connections 4096; {events} }}
http {{
    access_log off; sendfile on; keepalive_requests 1000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    log_format upstream $upstream_response_time;
    {upstream}
    server {{
        listen {listen};
        {certificate}
        location = /big {{ root .; }}
        location / {{ set $text aaaaaaaaaaaaaa!; {work} {answer} }}
    }}
}}
"""
# A match that fails after about a millisecond of backtracking.
ROUND_OF_WORK = 'if ($text ~ "^(a+)+$") { return 500; }'
PROXY = "proxy_pass http://backend;"
KEEPALIVE = """proxy_http_version 1.1; proxy_set_header Connection "";
    access_log upstream.log upstream;"""


def _make_certificate(folder):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    files = ["-keyout", "key.pem", "-out", "certificate.pem"]
    command = ["openssl", "req", "-x509", "-days", "1", "-subj", "/CN=test", *key, *files]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return "ssl_certificate certificate.pem; ssl_certificate_key key.pem;"


def command(modes, address, rounds_of_work, upstream, folder):
    listen = [f"unix:{address}" if address.startswith("/") else address]
    listen += ["ssl"] * ("tls" in modes) + ["reuseport"] * ("workers" in modes)
    answer, pool = "return 200 ok;", ""
    if "proxy" in modes:
        answer = PROXY + KEEPALIVE * ("keepalive" in modes)
        kept = "keepalive 64; keepalive_requests 1000000;" * ("keepalive" in modes)
        pool = f"upstream backend {{ server {upstream}; {kept} }}"
    if "download" in modes:
        with (folder / "big").open("wb") as big:
            big.truncate(32 << 20)
    config = CONFIG.format(
        # Otherwise root's workers could not read the folder.
        user="user root;" * (os.geteuid() == 0),
        workers=3 if {"workers", "accept-mutex"} & set(modes) else 1,
        events="accept_mutex on; multi_accept on;" * ("accept-mutex" in modes),
        upstream=pool,
        listen=" ".join(listen),
        certificate=_make_certificate(folder) if "tls" in modes else "",
        work=ROUND_OF_WORK * rounds_of_work,
        answer=answer,
    )
    (folder / "nginx.conf").write_text(config)
    return ["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
