# unwilt as a sidecar to a dev container:  PROJECT=path/to/project docker compose up --build --detach
name: unwilt

# Both containers see the project and the home folder at the same paths, because state, kubeconfigs and
# Garden's process list hold absolute ones. The home folder has ~/.garden, ~/.kube and the cloud logins.
x-shared: &shared
  user: "1000:1000"
  working_dir: /workspace
  volumes:
    - ${PROJECT:?set PROJECT to the folder of your project}:/workspace
    - home:/home/vscode

services:
  # Put your own dev container here.
  dev:
    <<: *shared
    image: ${DEV_IMAGE:-mcr.microsoft.com/devcontainers/base:bookworm}
    command: [sleep, infinity]
    init: true

  unwilt:
    <<: *shared
    build:
      context: .
      args:
        VERSION: ${VERSION:-dev}
    environment:
      HOME: /home/vscode
    # Garden listens on loopback, and is recognised by its process and its working folder.
    network_mode: service:dev
    pid: service:dev
    depends_on:
      dev:
        condition: service_started
        restart: true
    restart: unless-stopped
    stop_grace_period: 30s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  home:
