# docs/deployment.md explains this file and its settings.
name: fitline

x-locked-down: &locked-down
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 40s

x-data: &data
  type: bind
  source: ${FITLINE_DATA:-./examples}
  target: /data
  read_only: true

# On disk, not in memory: uploads and the blocks that training spills can be larger than memory.
x-scratch: &scratch
  type: volume
  target: /tmp

x-trainer: &trainer
  <<: *locked-down
  build: {context: ., target: trainer}

services:
  trainer:
    <<: *trainer
    environment:
      FITLINE_TOKEN:
      FITLINE_JOB_MINUTES:
    volumes: ["store:/var/lib/fitline", *data, *scratch]
    networks: [default, cluster]

  service:
    <<: *locked-down
    build: {context: ., target: service}
    # Reads need no token because only this machine reaches the port. Change the two together.
    ports: ["127.0.0.1:${FITLINE_PORT:-8000}:8000"]
    environment:
      FITLINE_OPEN_READS: "true"
      FITLINE_ALLOWED_HOSTS: service
      FITLINE_WORKERS:
      FITLINE_KEEP_ALIVE:
      FITLINE_TOKEN:
      FITLINE_READ_TOKEN:
      FITLINE_JOURNAL_DAYS:
      FITLINE_JOURNAL_MB:
    volumes: ["store:/var/lib/fitline", *scratch]

  # Dask runs any code that it is sent, so it publishes no port and the service is not on its network.
  scheduler:
    <<: *trainer
    profiles: [cluster]
    entrypoint: [dask]
    command: [scheduler, --host, scheduler, --port, "8786", --no-dashboard]
    volumes: [*scratch]
    networks: [cluster]

  cluster-worker:
    <<: *trainer
    profiles: [cluster]
    entrypoint: [dask]
    command: [worker, "tcp://scheduler:8786", --no-dashboard]
    deploy: {replicas: 2}
    depends_on: [scheduler]
    volumes: [*data, *scratch]
    networks: [cluster]

volumes:
  store:

networks:
  cluster:
    internal: true
