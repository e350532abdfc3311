# The API, a persistent Redis and the nightly rebuild. docs/deployment.md has the first steps.
name: shortlist

x-shortlist: &shortlist
  build: .
  init: true
  restart: unless-stopped
  environment:
    SHORTLIST_API_KEY: ${SHORTLIST_API_KEY:?Set SHORTLIST_API_KEY to a long secret}
    SHORTLIST_CLIENT_KEY: ${SHORTLIST_CLIENT_KEY:-}
    SHORTLIST_REDIS_URL: redis://redis:6379
  volumes:
    - home:/var/lib/shortlist
  depends_on:
    redis:
      condition: service_healthy

services:
  api:
    <<: *shortlist
    command: [shortlist, serve, --host, 0.0.0.0, --port, "8000", --workers, "${WORKERS:-2}"]
    ports:
      - 127.0.0.1:8000:8000 # Put a proxy with TLS in front.
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 2m

  nightly: # at 03:00 UTC
    <<: *shortlist
    command: [sh, -c, "while sleep $$((86400 - ($$(date +%s) - 3 * 3600) % 86400)); do nice shortlist rebuild; done"]

  redis: # It has no password, so publish no port for it.
    image: redis:7
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s

volumes:
  home:
  redis:
