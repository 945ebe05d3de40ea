# docker build --target serve --tag softgrip-serve:dev .
# docker build --target train --tag softgrip-train:dev .

# Any image with Python 3.11 or later, its venv module, libstdc++ and useradd.
ARG BASE=python:3.11-slim

FROM $BASE AS venv
RUN python3 -m venv /opt/softgrip
ENV PATH=/opt/softgrip/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

FROM venv AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source

FROM venv AS serve
# Copied, because buildah 1.28 can find a mounted stage empty.
COPY --from=wheel /wheel /wheel
# The user has a name, because torch and a recorded override both ask for it.
RUN pip install --no-cache-dir "$(echo /wheel/*.whl)[server]" \
    && softgrip --help >/dev/null \
    && useradd --uid 10001 --user-group --home-dir /tmp --no-create-home softgrip \
    && install --directory --owner softgrip /var/lib/softgrip
COPY LICENSE NOTICE /usr/share/doc/softgrip/
LABEL org.opencontainers.image.title=softgrip org.opencontainers.image.licenses=Apache-2.0
ENV HOME=/tmp SOFTGRIP_HOME=/var/lib/softgrip
WORKDIR /var/lib/softgrip
USER 10001
ENTRYPOINT ["softgrip"]

FROM serve AS train
USER root
# PyPI's torch brings CUDA. For a far smaller image, pass the index of PyTorch's CPU builds.
ARG PIP_EXTRA_INDEX_URL
RUN pip install --no-cache-dir "$(echo /wheel/*.whl)[train]" torch==2.13.0
USER 10001
