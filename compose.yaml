# `docker compose up`: two made-up hospitals and a coordinator, which asks them for one release.
# Each run keeps the keys and ledgers and spends ε = 1 of 10. To be a real owner, see deploy/.
name: dpparty-demo

x-party: &party
  build: .
  entrypoint: [sh, -ec]
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Makes a home, once. The `certificates` volume stands in for sending identity.crt to the others.
x-keys: &keys
  <<: *party
  network_mode: none
  command:
    - |
      [ -f /srv/home/config.toml ] || dpparty init --name "$$NAME" $$POLICY
      cp /srv/home/identity.crt "/srv/certificates/$$NAME.crt"

x-policy: &policy --listen 0.0.0.0:7400 --budget 10 --max-epsilon 1 --approval auto

x-owner: &owner
  <<: *party
  depends_on:
    hospital-a-keys: {condition: service_completed_successfully}
    hospital-b-keys: {condition: service_completed_successfully}
    coordinator-keys: {condition: service_completed_successfully}
  command:
    - |
      dpparty trust "/srv/certificates/$$PEER.crt" --as owner --address "$$PEER:7400"
      dpparty trust /srv/certificates/coordinator.crt --as coordinator
      dpparty demo --example /tmp/example
      dpparty study add /tmp/example/study.toml "/tmp/example/$$NAME.csv"
      rm -r /tmp/example
      exec dpparty node
  healthcheck:
    test: [CMD, dpparty, health]
    interval: 5s
    timeout: 10s
    start_period: 60s

services:
  hospital-a-keys:
    <<: *keys
    environment: {NAME: hospital-a, POLICY: *policy}
    volumes: ["hospital-a:/srv/home", "certificates:/srv/certificates"]

  hospital-b-keys:
    <<: *keys
    environment: {NAME: hospital-b, POLICY: *policy}
    volumes: ["hospital-b:/srv/home", "certificates:/srv/certificates"]

  coordinator-keys:
    <<: *keys
    environment: {NAME: coordinator, POLICY: ""}
    volumes: ["coordinator:/srv/home", "certificates:/srv/certificates"]

  hospital-a:
    <<: *owner
    environment: {NAME: hospital-a, PEER: hospital-b}
    volumes: ["hospital-a:/srv/home", "certificates:/srv/certificates:ro"]

  hospital-b:
    <<: *owner
    environment: {NAME: hospital-b, PEER: hospital-a}
    volumes: ["hospital-b:/srv/home", "certificates:/srv/certificates:ro"]

  coordinator:
    <<: *party
    depends_on:
      hospital-a: {condition: service_healthy}
      hospital-b: {condition: service_healthy}
    volumes:
      - coordinator:/srv/home
      - certificates:/srv/certificates:ro
      - releases:/srv/releases
    command:
      - |
        for owner in hospital-a hospital-b; do
          dpparty trust "/srv/certificates/$$owner.crt" --as owner --address "$$owner:7400"
        done
        number=1
        while [ -e "/srv/releases/$$number" ]; do number=$$((number + 1)); done
        dpparty release --epsilon 1 --out "/srv/releases/$$number"
        dpparty budget
        echo "To copy it out: docker compose cp coordinator:/srv/releases/$$number ./release-$$number"

networks:
  default: {internal: true}

volumes:
  hospital-a:
  hospital-b:
  coordinator:
  certificates:
  releases:
