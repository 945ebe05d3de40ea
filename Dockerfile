# docker build --target serve --tag softgrip-serve:dev .
# docker build --target train --tag softgrip-train:dev .
FROM python:3.11-slim AS wheel
WORKDIR /source
COPY pyproject.toml README.md ./
COPY app app
COPY sim sim
COPY src src
COPY services services
RUN pip wheel --no-deps --wheel-dir /wheel .

FROM python:3.11-slim AS serve
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir "$(echo /wheel/*.whl)[server]" \
    && install --directory --owner 10001 /var/lib/softgrip
ENV HOME=/tmp SOFTGRIP_HOME=/var/lib/softgrip
USER 10001
ENTRYPOINT ["softgrip"]

FROM serve AS train
USER root
# PyPI's torch brings CUDA. For a far smaller image, pass the index of PyTorch's CPU builds.
ARG PIP_EXTRA_INDEX_URL
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir "$(echo /wheel/*.whl)[train]" torch==2.13.0
USER 10001
