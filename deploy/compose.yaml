# One real owner's node, beside its own table. docs/docker.md has the steps.
name: dpparty

x-owner: &owner
  build: ..
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # For a table in a database: the variable that the source file's `url_env` names.
  env_file: [{path: database.env, required: false}]

services:
  # It serves the checked copy in its home, and never sees the steward's folder.
  node:
    <<: *owner
    command: [node, --grace, "50"]
    stop_grace_period: 60s
    restart: unless-stopped
    ports: ["${DPPARTY_PORT:-7400}:7400"]
    volumes: ["home:/srv/home"]
    healthcheck:
      test: [CMD, dpparty, health]
      interval: 30s
      timeout: 10s
      start_period: 60s
    logging:
      driver: local

  # `docker compose run --rm steward COMMAND` runs `dpparty COMMAND` in the folder of files.
  steward:
    <<: *owner
    profiles: [steward]
    working_dir: /mnt
    volumes:
      - home:/srv/home
      - {type: bind, source: "${DPPARTY_FILES:-./files}", target: /mnt, read_only: true}

volumes:
  # The key and the ledger. `docker compose down --volumes` would erase both.
  home:
