services:
  copycliff:
    build: .
    restart: unless-stopped
    # Put a reverse proxy in front, as docs/hosting.md shows. From Docker Engine 28 on, only this
    # machine can connect. On an older one, its neighbours on the local network can too.
    ports:
      - "127.0.0.1:3000:3000"
    environment:
      COPYCLIFF_PUBLIC_URL: ${COPYCLIFF_PUBLIC_URL:-http://localhost:3000}
      COPYCLIFF_CONTACT: ${COPYCLIFF_CONTACT:-}
      # A proxy on this machine reaches the container from the gateway below. Nothing else is trusted.
      COPYCLIFF_TRUSTED_PROXY: ${COPYCLIFF_NETWORK:-172.29.64}.1
    volumes:
      - data:/data
    healthcheck:
      test: ["CMD", "copycliff-server", "health"]
      interval: 30s
      timeout: 5s
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    logging:
      options:
        max-size: 10m
        max-file: "3"

volumes:
  data:

networks:
  default:
    ipam:
      config:
        - subnet: ${COPYCLIFF_NETWORK:-172.29.64}.0/24
          gateway: ${COPYCLIFF_NETWORK:-172.29.64}.1
