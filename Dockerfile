# One image for every part. Only the broker uses its Java.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-17-jre-headless \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY schemas /src/schemas
COPY streams /src/streams
RUN pip install --no-cache-dir -c /src/constraints.txt /src

# A new named volume takes the owner of the folder that it is mounted on.
RUN useradd --create-home gangline \
    && install -d -o gangline -m 700 /state /secrets/owner /secrets/agent /shared
USER gangline
RUN python -c "from gangline.local.kafka import find_jars; find_jars()"

ENV GANGLINE_HOME=/state
WORKDIR /shared
CMD ["gangline", "--help"]
