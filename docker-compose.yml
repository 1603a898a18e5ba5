# Kafka, the processors, the API and two emulated nodes. No port is published.
#
#   docker compose up --build --detach
#   docker compose exec api gangline nodes
name: gangline

x-part: &part
  build: .
  init: true
  restart: on-failure

x-control-environment: &control-environment
  GANGLINE_BROKERS: kafka:9092
  GANGLINE_SASL_USERNAME: gangline
  GANGLINE_SASL_PASSWORD_FILE: /secrets/owner/password

x-after-init: &after-init
  depends_on:
    init:
      condition: service_completed_successfully

x-processor: &processor
  <<: [*part, *after-init]
  environment: *control-environment
  volumes: ["owner-secret:/secrets/owner:ro"]

x-agent: &agent
  <<: [*part, *after-init]
  environment:
    GANGLINE_BROKERS: kafka:9092
    GANGLINE_OWNER: gangline # the image's one account
    GANGLINE_SASL_USERNAME: agent
    GANGLINE_SASL_PASSWORD_FILE: /secrets/agent/password
  volumes: ["agent-secret:/secrets/agent:ro", "shared:/shared"]

services:
  kafka:
    <<: *part
    command: >-
      gangline serve broker --host kafka --port 9092
      --owner-secret /secrets/owner/password --agent-secret /secrets/agent/password
    volumes: ["kafka:/state", "owner-secret:/secrets/owner", "agent-secret:/secrets/agent"]
    healthcheck:
      test: [CMD, test, -e, /state/kafka/data/meta.properties]
      interval: 1s
      retries: 120

  init:
    <<: *processor
    command: gangline init --agent-user agent --wait 120
    depends_on:
      kafka:
        condition: service_healthy

  # Their tables are rebuilt from Kafka, so they need no volume.
  monitor:
    <<: *processor
    command: gangline serve monitor

  decider:
    <<: *processor
    command: gangline serve decider

  api:
    <<: *processor
    command: gangline serve api --host api --port 8420

  node-0:
    <<: *agent
    command: gangline agent --name node-0 --address node-0 --devices 8

  node-1:
    <<: *agent
    command: gangline agent --name node-1 --address node-1 --devices 8

volumes:
  kafka:
  owner-secret:
  agent-secret:
  shared:
