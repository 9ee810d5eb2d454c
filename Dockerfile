# One image for every party. scripts/check_image.py runs these steps without Docker.
FROM debian:trixie-slim AS base
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates python3 \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*

FROM base AS build
ARG EXTRAS=metrics,postgres
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
COPY pyproject.toml README.md /src/
COPY dpparty /src/dpparty
RUN python3 -m venv /opt/dpparty \
 && /opt/dpparty/bin/pip install --no-cache-dir "/src[$EXTRAS]" \
 && /opt/dpparty/bin/pip uninstall -y pip \
 && cd /opt/dpparty/lib/python3*/site-packages \
 && rm -rf numpy/*/tests pandas/tests pyarrow/tests pyarrow/include

FROM base
# A new volume takes the owner and mode of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp dpparty \
 && install -d -o dpparty -g dpparty -m 700 /srv/home \
 && install -d -o dpparty -g dpparty /srv/certificates /srv/releases
COPY --from=build /opt/dpparty /opt/dpparty
ENV PATH=/opt/dpparty/bin:/usr/bin:/bin DPPARTY_HOME=/srv/home LANG=C.UTF-8
USER 10001:10001
EXPOSE 7400
ENTRYPOINT ["dpparty"]
CMD ["--help"]
