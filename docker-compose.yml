# docker compose up                                  one container on SQLite, at 127.0.0.1:8080
# docker compose --profile postgres up replica-1 replica-2    two on PostgreSQL, at ports 8081 and 8082

x-settings: &settings
  # The ports are published on loopback only. Make a key before you publish them further.
  RECAP_TRUST_HEADERS: "true"
  # These come from your shell or a .env file, if they are set there.
  RECAP_LLM_MODEL:
  RECAP_LLM_PROVIDER:
  RECAP_LLM_URL:
  RECAP_LLM_API_KEY:
  RECAP_DAILY_TOKEN_BUDGET:
  RECAP_EMBED_MODEL:

x-recap: &recap
  build: .
  restart: unless-stopped
  stop_grace_period: 3m

x-replica: &replica
  <<: *recap
  profiles: [postgres]
  environment:
    <<: *settings
    RECAP_DATABASE_URL: postgres://recap:${POSTGRES_PASSWORD:-recap}@postgres/recap
  depends_on:
    postgres:
      condition: service_healthy

services:
  recap:
    <<: *recap
    environment: *settings
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["data:/data"]

  replica-1:
    <<: *replica
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["replica-1:/data"]

  replica-2:
    <<: *replica
    ports: ["127.0.0.1:8082:8080"]
    volumes: ["replica-2:/data"]

  postgres:
    image: postgres:17
    profiles: [postgres]
    restart: unless-stopped
    environment:
      POSTGRES_USER: recap
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-recap}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that sets the database up listens on its socket only.
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "recap"]
      interval: 2s
      retries: 30

volumes:
  data:
  replica-1:
  replica-2:
  postgres:
