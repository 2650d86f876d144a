# Two images, `--target trainer` and `--target service`. Any base with Python 3.11+ and venv will do.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
# pip reads these two, so that a build without a network can mount a folder of wheels.
ARG PIP_NO_INDEX=0
ARG PIP_FIND_LINKS
ARG EXTRAS=dask
WORKDIR /src
COPY . .
RUN python3 -m venv /opt/fitline \
    && /opt/fitline/bin/pip install --quiet --no-cache-dir -c constraints.txt ".[${EXTRAS}]"

FROM ${BASE_IMAGE} AS runtime
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin fitline \
    && install -d -o fitline -g fitline /var/lib/fitline
COPY --from=build /opt/fitline /opt/fitline
ENV PATH=/opt/fitline/bin:/usr/local/bin:/usr/bin:/bin \
    PYTHONUNBUFFERED=1 \
    FITLINE_CONTAINER=1 \
    FITLINE_STORE=/var/lib/fitline
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["fitline"]

FROM runtime AS trainer
CMD ["worker"]

FROM runtime AS service
EXPOSE 8000
# urlopen would go through any http_proxy.
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["python3", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, 4); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000", "--no-trainer"]
