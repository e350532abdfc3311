"""`make loadtest`: starts the demo, load-tests it, and stops it. Arguments go to `shortlist loadtest`."""

import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx


def main():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shortlist, url = [sys.executable, "-m", "shortlist"], f"http://127.0.0.1:{port}"
    with subprocess.Popen([*shortlist, "demo", "--port", str(port)]) as demo:
        try:
            while demo.poll() is None:
                with suppress(httpx.TransportError):
                    if httpx.get(f"{url}/readyz", trust_env=False).is_success:
                        return subprocess.call([*shortlist, "loadtest", url, *sys.argv[1:]])
                time.sleep(0.5)
            return demo.returncode
        finally:
            demo.terminate()


if __name__ == "__main__":
    sys.exit(main())
